// Which lines stand for the others, where only some are followed.
#pragma once

#include <cstdint>

namespace numaloc::sim {

// A sampled run keeps one line in 2^this.
inline constexpr uint32_t kSampleHalvings = 3;

// Keeps 1 in 2^halvings, and those kept by more halvings are among them. A sampled run keeps one
// of each aligned group. Multiples of the golden ratio choose it, so strides get their share too.
constexpr bool is_in_sample(uint64_t line, uint32_t halvings) {
  const uint64_t group = line >> kSampleHalvings;
  return group * 0x9e3779b97f4a7c15ull - (line << (64 - kSampleHalvings)) <= UINT64_MAX >> halvings;
}

// How many lines each of a batch's lines stands for.
class Weight {
 public:
  Weight() = default;
  Weight(uint32_t lines, uint32_t sampled) : factor_((lines << kShift) / sampled) {}

  uint32_t operator()(uint64_t count) const {
    return static_cast<uint32_t>((count * factor_ + (1 << kShift) / 2) >> kShift);
  }

 private:
  static constexpr unsigned kShift = 16;

  uint32_t factor_ = 1 << kShift;
};

}  // namespace numaloc::sim
