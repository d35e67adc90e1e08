#pragma once

#include <cstdint>

namespace numaloc::sim {

// Well-mixed bits, which stand in for a memory controller's XOR of address bits.
constexpr uint32_t scramble(uint64_t value) {
  uint32_t bits = static_cast<uint32_t>(value ^ value >> 32) * 0x9e3779b1u;
  bits = (bits ^ bits >> 15) * 0x85ebca6bu;
  return bits ^ bits >> 13;
}

}  // namespace numaloc::sim
