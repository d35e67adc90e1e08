// Says how far away a step's data are, from LRU caches whose entries are whole tiles.
//
// Where workgroups are out of step, one that finds its tiles in a cache catches up with the one
// that fetched them, and then stays behind it. So sharers gather in convoys, which decide the hit
// rates. A skip forms them too if each of its steps waits for the level that has its tiles.
#pragma once

#include <memory>

#include "sim/sampling/access_sizes.hpp"
#include "sim/sampling/step.hpp"
#include "sim/sampling/tile_lru.hpp"

namespace numaloc::sim {

// Loaded bytes that had to go past each level.
struct TileCounts {
  uint64_t past_l2 = 0, past_llc = 0;
};

class TileCaches {
 public:
  // None unless they suit the program. Workgroups with loops of one length stay in step, and small
  // tiles would cost too much.
  static std::unique_ptr<TileCaches> make(const MachineSpec& machine,
                                          const ScheduledDispatch& dispatch,
                                          std::span<const WorkgroupSlot> slots, bool unified,
                                          AccessSizes& sizes);

  TileCaches(const MachineSpec& machine, const ScheduledDispatch& dispatch,
             std::span<const WorkgroupSlot> slots, bool unified, AccessSizes& sizes,
             double mean_tile_bytes);

  // Call as a step begins. Returns the unloaded latency of its slowest load, in ticks.
  double touch(uint32_t slot, const Step& step, double now);
  void begin_skip() { is_skipping_ = true; }
  // The simulator's clock leaves its time out.
  void end_skip(double ticks) { is_skipping_ = false, skipped_ticks_ += ticks; }
  // By operand: outside the skips, and in them.
  const std::vector<std::array<TileCounts, 2>>& counts() const { return counts_; }

 private:
  // What a slot's step accesses, worked out once for all of a loop.
  struct Tile {
    Op op;
    uint32_t part_bytes, operand;
    bool is_stored;
  };
  struct Slot {
    const Op* first_op = nullptr;
    std::vector<Tile> tiles;
    uint32_t l2 = 0;
  };
  // The lines of a tile that have one home, as they are wanted. Times are in cycles.
  struct Part {
    uint64_t key;
    uint32_t bytes, at;
  };
  struct Source {
    float latency;
    bool is_past_l2 = false, is_past_llc = false;
  };

  void list_tiles(Slot& slot, const Step& step);
  void prefetch(const Slot& slot, uint32_t iteration) const;
  template <class Beyond>
  static Source look_up(TileLru& cache, const Part& part, Source hit, Beyond&& beyond);
  Source fetch(const Part& part, uint32_t l2, uint32_t home);

  const ScheduledDispatch& dispatch_;
  AccessSizes& sizes_;
  std::vector<Slot> slots_;
  uint32_t homes_;  // more than one where an L2 asks the one at a line's home before memory
  float l2_latency_, home_latency_, llc_latency_, memory_latency_;
  std::vector<TileLru> l2s_;
  std::optional<TileLru> llc_;
  std::vector<std::array<TileCounts, 2>> counts_;
  bool is_skipping_ = false;
  double skipped_ticks_ = 0;
};

}  // namespace numaloc::sim
