#pragma once

#include "sim/memory_system.hpp"

namespace numaloc::sim {

// Of an access's first lane.
inline uint32_t operand_at(const ScheduledDispatch& dispatch, const Op& access, Address address) {
  address += static_cast<Address>(dispatch.program->tile(access.argument)[0].offset_bytes);
  return dispatch.operands.find(address, address + 1);
}

// The bytes that access ops ask for, worked out once for each tile.
class AccessSizes {
 public:
  AccessSizes(const Program& program, MemorySystem& memory)
      : program_(program), memory_(memory), known_(program.columns().tile_starts.size()) {}

  uint64_t bytes(const Op& access) {
    auto& [width_bytes, size_bytes] = known_[access.argument];
    if (width_bytes != program_.site(access).width_bytes) {
      width_bytes = program_.site(access).width_bytes;
      size_bytes = memory_.requested_bytes(access);
    }
    return size_bytes;
  }

 private:
  const Program& program_;
  MemorySystem& memory_;
  std::vector<std::pair<uint32_t, uint64_t>> known_;
};

}  // namespace numaloc::sim
