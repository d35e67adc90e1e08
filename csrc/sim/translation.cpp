#include "sim/translation.hpp"

#include <utility>

namespace numaloc::sim {
namespace {

constexpr uint64_t kEntriesPerTable = 512;

LineRange shifted(LineRange lines, uint32_t shift) {
  return {lines.lowest >> shift, lines.highest >> shift, lines.is_busy};
}

}  // namespace

Timing PageWalker::serve(const Batch& pages) {
  const Divisor partitions(context_.partitions);
  for (size_t i = 0; i < pages.lines.size(); ++i) {
    const uint64_t page = pages.lines[i];
    const uint32_t home = tables_with_data_
                              ? locator_.home(page << (spec_.page_shift - context_.line_shift))
                              : static_cast<uint32_t>(page / kEntriesPerTable % partitions);
    homes_.partitions[i] = home == kEverywhere ? pages.from.partition : home;
  }
  homes_.count(pages.lines.size(), context_.partitions);
  Timing timing = {pages.now, 0};
  timing.add_latency(from_cycles(spec_.walk_cycles));
  if (context_.timed) links_.cross(pages.with(pages.lines, nullptr, &homes_), 1, timing);
  return timing;
}

Timing Replays::serve(const Batch& pages) {
  Timing timing = below_.serve(pages);
  timing.wait_until(replay(pages));
  return timing;
}

Time Replays::replay(const Batch& pages) {
  if (lines_ == 0 || service_ == 0 || !context_.timed) return 0;
  const Time service = context_.clock.stretch()(service_) * std::exchange(lines_, 0);
  context_.counters.busy.replay += static_cast<double>(service);
  return servers_[pages.from.cu].book(pages.now, service) + service;
}

Translation::Translation(Context& context, const MachineSpec& machine, LineRange lines,
                         const PageWalker& walker, Stage& below)
    : page_lines_shift_(machine.tlb->page_shift - machine.line_shift),
      walker_(walker),
      second_array_(machine.tlb->l2, machine.dies, shifted(lines, page_lines_shift_),
                    context.timed),
      first_array_(machine.tlb->l1, machine.dies * machine.cus_per_die,
                   shifted(lines, page_lines_shift_), context.timed),
      second_(context, second_array_, {kTlb2, Cache::Policy::kWriteAround, &Requester::die},
              walker_),
      replays_(context, machine, second_),
      first_(context, first_array_, {kTlb1, Cache::Policy::kWriteAround, &Requester::cu}, replays_),
      below_(below) {}

Timing Translation::serve(const Batch& batch) {
  // Neighbouring lines of one page share a lookup.
  size_t count = 0;
  for (const Line line : batch.lines) {
    const Line page = line >> page_lines_shift_;
    if (count == 0 || pages_[count - 1] != page) pages_[count++] = page;
  }
  replays_.expect(batch);
  Timing translated =
      first_.serve(batch.with({pages_.data(), count}, nullptr).as(Operation::kRead));
  // An entry that is still on its way is no better than none.
  if (translated.done > batch.now) translated.wait_until(replays_.replay(batch));
  Timing timing = below_.serve(batch);
  timing.wait_until(translated.start());
  timing.add_latency(translated.latency);
  return timing;
}

}  // namespace numaloc::sim
