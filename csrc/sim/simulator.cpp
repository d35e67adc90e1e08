#include "sim/simulator.hpp"

#include "sim/counted_run.hpp"
#include "sim/sampling/sampled_run.hpp"

namespace numaloc::sim {
namespace {

constexpr uint64_t kBusyRecords = 1 << 12;

LineRange touched_lines(std::span<const ScheduledDispatch> dispatches, uint32_t line_shift) {
  Address lowest = kAddressLimit, highest = 0;
  uint64_t records = 0;
  for (const ScheduledDispatch& dispatch : dispatches) {
    if (dispatch.repeats) continue;
    const Program& program = *dispatch.program;
    records += program.num_records();
    for (const Stream& stream : program.columns().streams) {
      program.for_each_op(stream, [&](const Op& op, uint32_t trips) {
        if (op.kind != OpKind::kAccess) return;
        const auto [low, high] = program.bounds(op, trips);
        lowest = std::min(lowest, low);
        highest = std::max(highest, high - 1);
      });
    }
  }
  return {std::min(lowest, highest) >> line_shift, highest >> line_shift, records >= kBusyRecords};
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
  if (std::ranges::any_of(dispatches, [](const auto& each) { return each.repeats.has_value(); })) {
    memory->clock().forget_rest();  // or the first few launches would pass it on to thousands
  }
  EventQueue events;
  std::vector<DispatchCounters> results;
  uint64_t cycle = 0;
  for (const ScheduledDispatch& dispatch : dispatches) {
    if (dispatch.repeats) {
      if (options.observer) options.observer->on_repeat(*dispatch.repeats);
      continue;
    }
    memory->begin_dispatch(dispatch);
    Dispatcher dispatcher(machine, dispatch, progress);
    if (options.timed) {
      const Time start = from_cycles(cycle + machine.launch_cycles);
      TimedRun run(machine, dispatch, dispatcher, *memory, events, options.seed);
      Time skipped = 0;
      if (options.fast && can_be_sampled(dispatch)) {
        skipped = run_sampled(machine, dispatch, options, dispatcher, *memory, run, start,
                              &dispatch == &dispatches.back());
      } else {
        run.start(start);
        run.run_until(UINT64_MAX);
      }
      const uint64_t end_cycle = cycles_until(memory->end_dispatch(run.last_retired()));
      memory->counters().cycles = end_cycle - cycle + cycle_of(skipped);
      memory->counters().speed = memory->clock().mean_speed();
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
