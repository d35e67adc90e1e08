// Runs a dispatch in windows of the timed simulator, and skips the steady stretches between them.
//
//   settle -> window -> skip -> warm the caches -> settle -> window -> ... -> the end, in full
//
// A window (windows.hpp) measures how long each kind of step takes (step_times.hpp). A skip moves
// every workgroup on at that pace (skip.hpp), and warming.hpp puts in the caches what it would have
// left there. The simulator's own clock stands still during a skip, so its queues and its power
// budget carry on as they were. The start, the tail and any step of a new kind are simulated in
// their own right. Where it pays, only a sample of the lines is followed (line_sampling.hpp).
#pragma once

#include "sim/timed_run.hpp"

namespace numaloc::sim {

// Short dispatches are not, nor are logs, whose waves each have code of their own.
bool can_be_sampled(const ScheduledDispatch& dispatch);

// Returns the time that it skipped, and scales the memory system's counters. If it `is_last`, no
// dispatch will find what it leaves in the caches.
Time run_sampled(const MachineSpec& machine, const ScheduledDispatch& dispatch,
                 const RunOptions& options, Dispatcher& dispatcher, MemorySystem& memory,
                 TimedRun& run, Time start, bool is_last);

}  // namespace numaloc::sim
