// Decides after each skip which caches need warming, and replays into them what the plan lists.
#pragma once

#include "sim/sampling/extrapolation.hpp"
#include "sim/sampling/sampled_run.hpp"
#include "sim/sampling/warming.hpp"
#include "sim/sampling/windows.hpp"

namespace numaloc::sim {

class Warmer {
 public:
  Warmer(const MachineSpec& machine, const Program& program, const RunOptions& options,
         const Dispatcher& dispatcher, MemorySystem& memory, AccessSizes& sizes,
         Extrapolation& extrapolation, bool is_last_dispatch)
      : machine_(machine),
        program_(program),
        options_(options),
        dispatcher_(dispatcher),
        memory_(memory),
        sizes_(sizes),
        extrapolation_(extrapolation),
        is_last_dispatch_(is_last_dispatch) {}

  // Call before the dispatcher has taken the skip. Unless it `looks_again`, it passes over a cache
  // that did not matter last time.
  void warm(const Skip& skip, const Window& window, const Mark& settling, bool looks_again);
  double warmed_bytes() const { return warmed_bytes_; }  // last time

 private:
  bool ends_soon(const Skip& skip, double missed_bytes_per_step) const;
  double replay(const Warming& warming);

  const MachineSpec& machine_;
  const Program& program_;
  const RunOptions& options_;
  const Dispatcher& dispatcher_;
  MemorySystem& memory_;
  AccessSizes& sizes_;
  Extrapolation& extrapolation_;
  const bool is_last_dispatch_;
  double warmed_bytes_ = 0;
  double llc_walked_bytes_ = 0;  // that the LLC needed, when the walk last went far
};

}  // namespace numaloc::sim
