// Leaves the caches as a skip would have left them.
//
// An LRU cache holds what was used last. So the skipped accesses are walked backwards, a whole tile
// at a time, until enough different ones have been found to fill the caches. Only those are
// replayed, oldest first and with no timing.
#pragma once

#include "sim/memory_system.hpp"
#include "sim/sampling/skip.hpp"

namespace numaloc::sim {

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

struct WarmingLimits {
  double walked_bytes;
  bool l2_hits, llc_hits;  // whether the last window had a notable share of them
};

// Returns the bytes that it replayed.
double warm_caches(const Program& program, const MachineSpec& machine, bool unified,
                   std::span<const WorkgroupSlot> slots, const Skip& skip,
                   const WarmingLimits& limits, AccessSizes& sizes, MemorySystem& memory);

}  // namespace numaloc::sim
