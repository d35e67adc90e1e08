// Lets an analysis see every cache lookup of a run, in order.
#pragma once

#include <span>

#include "sim/stage.hpp"

namespace numaloc::sim {

// Marks a miss that no larger cache would have spared: the line was there without the sectors that
// were asked for, or the request passed the cache by.
inline constexpr uint16_t kPartial = 1 << 15;

// One batch's pass through one level.
struct Lookups {
  Level level;
  bool at_home;             // each line went to the cache of its home; otherwise all to `instance`
  uint32_t instance;        // among the level's caches; scalar L1s follow the vector ones
  uint32_t operand;         // one past the last for lines outside them all
  bool allocates;           // a write-around level does not, on a write
  bool is_copy;             // the near part of a two-part cache
  bool is_warming;          // it fills the cache, and is not counted
  bool counts_partial;      // as a miss
  uint64_t capacity_lines;  // of each cache, in this dispatch
  uint32_t line_halvings;   // of the sample that reaches the level
  std::span<const Line> lines;
  const uint32_t* homes;             // by line, if `at_home`
  std::span<const uint16_t> misses;  // ascending indices into `lines`, some with kPartial

  // What the near part cannot serve is counted at the home, and not twice.
  bool are_counted(bool missed) const {
    return !is_warming && (!is_copy || (allocates && !missed));
  }
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_lookups(const Lookups& lookups) = 0;
  virtual void on_flush(Level level, uint32_t instance) = 0;
  virtual void on_dispatch_end() = 0;
  // In place of a dispatch that would do as an earlier one did.
  virtual void on_repeat(size_t earlier) = 0;
};

}  // namespace numaloc::sim
