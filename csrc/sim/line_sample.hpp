// Which lines stand for the others, where only some are followed.
#pragma once

#include <cstdint>

#include "sim/scramble.hpp"

namespace numaloc::sim {

// A sampled run keeps one line in 2^this.
inline constexpr uint32_t kSampleHalvings = 3;

// Orders the lines of an aligned group, by a hash that no stride can follow.
constexpr uint32_t rank_in_group(uint64_t line) {
  return (static_cast<uint32_t>(line) ^ scramble(line >> kSampleHalvings)) % (1 << kSampleHalvings);
}
constexpr bool stands_for_group(uint64_t line) { return rank_in_group(line) == 0; }

// Keeps 1 in 2^halvings, and those kept by more halvings are among them. Multiples of the golden
// ratio choose among the groups, so a range keeps its true share to within a line or two.
constexpr bool is_in_sample(uint64_t line, uint32_t halvings) {
  const uint64_t group = line >> kSampleHalvings;
  const uint64_t rank = uint64_t{rank_in_group(line)} << (64 - kSampleHalvings) |
                        group * 0x9e3779b97f4a7c15ull >> kSampleHalvings;
  return rank <= UINT64_MAX >> halvings;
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
