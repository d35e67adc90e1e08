// Tells where the L2's hits rest on convoys, which a skip follows only roughly (tile_caches.hpp).
//
// That is so where the workgroups of a round share more tiles than the L2 holds. Where the time
// or most of the hits depend on them, no skip is accurate enough until they have broken up.
#pragma once

#include "sim/sampling/access_sizes.hpp"
#include "sim/sampling/windows.hpp"

namespace numaloc::sim {

class Convoys {
 public:
  Convoys(const MachineSpec& machine, const ScheduledDispatch& dispatch, Dispatcher& dispatcher,
          bool unified, AccessSizes& sizes);

  // Whether they spare the stretch many misses.
  bool give_hits(const Window& stretch) const;
  // Call for each steady window, in order.
  bool forbid_skip(const Window& window);
  // Whether many have the very same loop, and would lose their hits if they came apart.
  bool has_lock_step() const { return has_lock_step_; }

 private:
  double spared_share(const Window& stretch) const {
    return lone_share_ - (1 - stretch.hit_rate(kL2));
  }

  const MachineSpec& machine_;
  // Of the L2's requests, those that miss with no convoy. It is 0 where convoys do not matter.
  double lone_share_ = 0;
  bool are_decisive_ = false, has_lock_step_ = false;
};

}  // namespace numaloc::sim
