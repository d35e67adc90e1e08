// Tells where the L2's hits rest on convoys, which a skip follows only roughly (tile_caches.hpp).
//
// That is so where the workgroups of a round share more tiles than the L2 holds. If the memory
// could not keep up without those hits, they also set the time, and no skip is accurate enough.
#pragma once

#include "sim/sampling/access_sizes.hpp"
#include "sim/sampling/windows.hpp"

namespace numaloc::sim {

class Convoys {
 public:
  Convoys(const MachineSpec& machine, const ScheduledDispatch& dispatch, size_t slots, bool unified,
          AccessSizes& sizes);

  void watch(const Window& window);
  // These two speak of the last window.
  bool give_hits() const { return give_hits_; }
  bool set_pace() const { return set_pace_; }

 private:
  const MachineSpec& machine_;
  // Of the L2's requests, those that miss with no convoy. It is 0 where convoys do not matter.
  double lone_share_ = 0;
  bool outruns_memory_ = false, give_hits_ = false, set_pace_ = false;
};

}  // namespace numaloc::sim
