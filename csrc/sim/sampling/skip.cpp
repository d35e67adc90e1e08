#include "sim/sampling/skip.hpp"

#include <queue>

namespace numaloc::sim {
namespace {

// Those that remain then run faster, which has to be measured.
constexpr double kEmptiedSlots = 0.2;
// A wait in one step of this many makes up for a workgroup's jitter.
constexpr double kHoldingPower = 48;
constexpr size_t kMaxStrides = 1 << 19;  // bounds the memory

// Drops the steps that begin at or after `end`. Returns the number of workgroups that go with them.
uint32_t cut(std::vector<Stride>& strides, double end) {
  uint32_t workgroups = 0;
  for (; strides.size() > 1 && strides.back().begin >= end; strides.pop_back()) {
    workgroups += strides.back().first.workgroup() != strides.end()[-2].first.workgroup();
  }
  if (!strides.empty() && strides.back().end() > end && strides.back().each > 0) {
    Stride& last = strides.back();
    const double begun = std::ceil((end - last.begin) / last.each);
    last.count = static_cast<uint32_t>(std::clamp<double>(begun, 1, last.count));
  }
  return workgroups;
}

}  // namespace

Skip plan_skip(const Program& program, const MachineSpec& machine, const Dispatcher& dispatcher,
               const StepTimes& times, const Jitter& jitter, Time now, double wanted, double lead) {
  const auto& slots = dispatcher.slots();
  Skip skip = {wanted, std::vector<std::vector<Stride>>(slots.size()),
               std::vector<uint32_t>(machine.dies)};
  using Ending = std::pair<double, uint32_t>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> endings;
  size_t strides = 0;

  const auto follow = [&](uint32_t slot, Step step, double time) {
    for (; !step.is_past_end(); step.advance(step.alike())) {
      if (time >= skip.ticks + lead && !skip.strides[slot].empty()) return;
      const auto estimate = times.estimate(slot, step);
      if (!estimate) return void(skip.ticks = std::min(skip.ticks, time - lead));
      // Where memory sets the pace, it also holds workgroups that share data together.
      const double slowness = jitter.slowness(step.workgroup(), step.loop_position()) *
                              std::pow(estimate->paced_by_compute, kHoldingPower);
      const double each = estimate->ticks * (1 + slowness);
      time = std::max(time, -each);  // a step that is overdue ends now
      time = skip.strides[slot].emplace_back(Stride{step, step.alike(), time, each}).end();
      ++strides;
    }
    endings.emplace(time, slot);
  };

  for (uint32_t slot = 0; slot < slots.size(); ++slot) {
    const StepTimes::Slot& state = times.slots()[slot];
    if (state.is_live)
      follow(slot, state.step, static_cast<double>(static_cast<int64_t>(state.began_at - now)));
  }
  double may_empty = kEmptiedSlots * static_cast<double>(times.live_slots());
  while (!endings.empty() && endings.top().first < skip.ticks + lead) {
    const auto [time, slot] = endings.top();
    endings.pop();
    const uint32_t die = slots[slot].die;
    if (const auto workgroup = dispatcher.upcoming(die, skip.started[die])) {
      ++skip.started[die];
      follow(slot, Step(program, *workgroup), time);
    } else {
      --may_empty;
    }
    if (may_empty < 0 || strides > kMaxStrides) skip.ticks = std::min(skip.ticks, time - lead);
  }
  if (skip.ticks <= 0) return {};
  for (uint32_t slot = 0; slot < slots.size(); ++slot) {
    skip.started[slots[slot].die] -= cut(skip.strides[slot], skip.ticks);
  }
  return skip;
}

}  // namespace numaloc::sim
