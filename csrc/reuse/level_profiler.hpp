// Follows one level's caches with a fully associative shadow of each, to class their misses.
//
// It starts exact. Once it has followed its budget of lookups it halves, again and again, the
// lines that it follows, chosen by a hash of the address; for caches too small for that, it halves
// the caches. A followed lookup counts for all those that it stands for.
#pragma once

#include <vector>

#include "reuse/lru_stack.hpp"
#include "reuse/optimal_cache.hpp"
#include "sim/observer.hpp"

namespace numaloc::reuse {

// The lookups that hit in a fully associative cache of `lines`, and in no smaller listed size.
struct Reuses {
  uint64_t lines = 0, lookups = 0;
};

// One operand's lookups in one dispatch. All but `followed` are estimates once sampling starts.
struct Tally {
  uint64_t followed = 0;
  uint64_t compulsory = 0, capacity = 0, conflict = 0;
  uint64_t optimal = 0;        // misses, if they are asked for
  std::vector<Reuses> reuses;  // ascending, eight sizes to an octave
};

class LevelProfiler {
 public:
  // `cache_lines` has the size of each of the level's caches.
  LevelProfiler(std::vector<uint64_t> cache_lines, uint64_t exact_lookups, bool with_optimal);

  void follow(const sim::Lookups& lookups);
  void flush(uint32_t instance);
  // Returns the dispatch's tallies by operand, up to the last that has one.
  std::vector<Tally> end_dispatch();

 private:
  struct Followed {
    uint64_t line;
    uint32_t instance;
    bool missed, is_new;
  };

  // Keeps 1 in 2^halvings of the caches, evenly spread, and those kept by more are among them.
  static bool is_kept(uint64_t instance, uint32_t halvings) {
    return instance * 0x9e3779b97f4a7c15ull <= UINT64_MAX >> halvings;
  }

  void count(Tally& tally, uint64_t distance, uint64_t cache_lines, bool missed) const;
  uint64_t weight() const { return uint64_t{1} << (line_halvings_ + instance_halvings_); }
  void forget(uint32_t instance);
  void thin();
  void halve_lines();

  std::vector<uint64_t> cache_lines_;
  std::vector<LruStack> stacks_;
  std::vector<OptimalCache> optimal_;  // beside each stack, or none
  std::vector<Tally> tallies_;
  std::vector<Followed> batch_;
  uint64_t exact_lookups_;
  uint64_t followed_ = 0, next_thinning_, flushes_ = 0;
  uint32_t line_halvings_ = 0, instance_halvings_ = 0;
};

}  // namespace numaloc::reuse
