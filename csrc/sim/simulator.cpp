#include "sim/simulator.hpp"

#include "sim/counted_run.hpp"
#include "sim/timed_run.hpp"

namespace numaloc::sim {
namespace {

LineRange touched_lines(std::span<const ScheduledDispatch> dispatches, uint32_t line_shift) {
  Address lowest = kAddressLimit, highest = 0;
  for (const ScheduledDispatch& dispatch : dispatches) {
    const Program& program = *dispatch.program;
    for (const Stream& stream : program.columns().streams) {
      program.for_each_op(stream, [&](const Op& op, uint32_t trips) {
        if (op.kind != OpKind::kAccess) return;
        const auto [low, high] = program.bounds(op, trips);
        lowest = std::min(lowest, low);
        highest = std::max(highest, high - 1);
      });
    }
  }
  return {std::min(lowest, highest) >> line_shift, highest >> line_shift};
}

}  // namespace

std::vector<DispatchCounters> simulate(const MachineSpec& machine, const Placement& placement,
                                       std::span<const ScheduledDispatch> dispatches,
                                       const RunOptions& options, Progress& progress) {
  if (placement.partitions() != machine.partitions) {
    throw InputError("the placement was made for a machine with another number of partitions");
  }
  const auto memory = std::make_unique<MemorySystem>(machine, placement, options,
                                                     touched_lines(dispatches, machine.line_shift));
  EventQueue events;
  std::vector<DispatchCounters> results;
  uint64_t cycle = 0;
  for (const ScheduledDispatch& dispatch : dispatches) {
    memory->begin_dispatch(dispatch);
    Dispatcher dispatcher(machine, dispatch, progress);
    if (options.timed) {
      const Time start = from_cycles(cycle + machine.launch_cycles);
      const Time last_retired = TimedRun(machine, dispatch, dispatcher, *memory, events).run(start);
      const uint64_t end_cycle = cycles_until(memory->end_dispatch(last_retired));
      memory->counters().cycles = end_cycle - cycle;
      cycle = end_cycle;
    } else {
      run_counted(dispatch, dispatcher, *memory);
      memory->end_dispatch(0);
    }
    results.push_back(std::move(memory->counters()));
  }
  return results;
}

}  // namespace numaloc::sim
