// Leaves the caches as a skip would have left them.
//
// An LRU cache holds what was used last. So the skipped accesses are walked backwards, a whole tile
// at a time, until enough different ones have been found to fill the caches. Only those are
// replayed, oldest first and with no timing. Where all reuse is near, a large LLC is emptied and
// gets only the newest.
#pragma once

#include "sim/sampling/access_sizes.hpp"
#include "sim/sampling/skip.hpp"

namespace numaloc::sim {

struct WarmingLimits {
  double walked_bytes;
  bool l2_hits, llc_hits;   // whether the last window had a notable share of them
  double missed_share;      // of that window's bytes, in the LLC
  double llc_walked_bytes;  // past which the walk ends once the L2s are full
  bool needs_old_lines;     // in the LLC, even if the dispatch never uses them again
};

struct Replay {
  const Op* op;
  Address address;
  double walked_bytes;  // from it to the end of the skip
  uint32_t slot, bytes;
  bool past_l2;
};

struct Warming {
  std::vector<Replay> replays;  // oldest first
  bool replaces_llc;            // it must be flushed first
  double llc_walked_bytes;      // that would have been enough
};

Warming plan_warming(const Program& program, const MachineSpec& machine, bool unified,
                     std::span<const WorkgroupSlot> slots, const Skip& skip,
                     const WarmingLimits& limits, AccessSizes& sizes);

}  // namespace numaloc::sim
