// Runs a trace's dispatches, one after another, on one machine. Start reading here, then
// timed_run.hpp for the waves, stage.hpp for the memory system and sampling/ for --fast.
#pragma once

#include <span>
#include <vector>

#include "placement/placement.hpp"
#include "sim/counters.hpp"
#include "sim/machine.hpp"
#include "sim/observer.hpp"
#include "sim/operand_map.hpp"
#include "support/progress.hpp"
#include "trace/program.hpp"

namespace numaloc::sim {

struct ScheduledDispatch {
  const Program* program;
  OperandMap operands;
  std::span<const uint32_t> dies;   // by workgroup
  std::span<const uint32_t> order;  // the workgroups to run; each die starts its own in this order
  bool is_pooled;                   // whichever die has room takes the workgroup whose turn it is
  uint32_t workgroups_per_cu, lanes_per_wave;
  uint64_t l1_lds_bytes;  // what the LDS takes from each L1, which is empty between dispatches
  // Compute for a program that holds none. A wave does it when it next has its data.
  double flops_per_record, cycles_per_record;
  std::optional<size_t> repeats;  // an earlier dispatch whose result stands for this one's
};

struct RunOptions {
  bool timed, ideal_links, page_tables_with_data;
  bool unified;          // all dies share one L2
  bool fast;             // steady stretches are skipped
  bool waits_for_drift;  // before it skips
  uint32_t seed;         // of the jitter
  Observer* observer = nullptr;
};

// There is no result for a dispatch that repeats. Progress counts finished workgroups.
std::vector<DispatchCounters> simulate(const MachineSpec& machine, const Placement& placement,
                                       std::span<const ScheduledDispatch> dispatches,
                                       const RunOptions& options, Progress& progress);

}  // namespace numaloc::sim
