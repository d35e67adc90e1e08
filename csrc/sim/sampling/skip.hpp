// Where every workgroup will be some time from now, if each kind of step goes on taking as long as
// it has. Workgroups end and begin on the way, each with its own loop counts and its own jitter.
#pragma once

#include "sim/timed_run.hpp"

namespace numaloc::sim {

// Steps of one kind in a row. Times are ticks from the start of the skip.
struct Stride {
  Step first;
  uint32_t count;
  double begin, each;
  double latency;  // that `each` allows for
  bool takes_turns = false;

  double end() const { return begin + each * count; }
};

struct Skip {
  double ticks;
  // By slot. Each slot's last step is the one under way when the skip ends, unless the slot is
  // empty by then.
  std::vector<std::vector<Stride>> strides;
  std::vector<uint32_t> started;  // workgroups, by queue
  Residents residents;            // when it ends
  bool enters_last_round = false;
};

// The share of its jitter that a workgroup keeps even where it waits for memory.
double unheld_share(const MachineSpec& machine);

// It ends `lead` ticks short of a step of an unknown kind, or of many slots falling empty. It also
// ends soon after a last round starts together, since an order often shares less there.
Skip plan_skip(const Program& program, const MachineSpec& machine, const Dispatcher& dispatcher,
               const TimedRun& run, const StepTimes& times, double wanted, double lead);

// Goes through a planned skip step by step, so that each step waits for where its tiles then are.
Skip follow_tiles(const Program& program, Dispatcher& dispatcher, const TimedRun& run,
                  const StepTimes& times, const Skip& planned, TileCaches& tiles);

}  // namespace numaloc::sim
