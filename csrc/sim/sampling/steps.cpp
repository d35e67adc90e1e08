#include "sim/sampling/steps.hpp"

#include <bit>

namespace numaloc::sim {
namespace {

constexpr double kSamplesPerSlot = 2, kUnmeasuredSlots = 0.1, kFewestSamples = 4;
// What earlier windows found counts as this many samples for each slot, so that a window that
// catches only a few steps of a kind does not overrule them.
constexpr double kPriorPerSlot = 0.125;
// Dies that share data wait for each other, so a small difference in their paces does not last.
constexpr double kOwnPace = 0.15;

uint64_t combine(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ull;
  return hash ^ hash >> 29;
}

}  // namespace

Step::Step(const Program& program, uint32_t workgroup)
    : program_(&program), ops_(program.ops(program.streams(workgroup)[0])), workgroup_(workgroup) {
  enter(0, 0);
}

void Step::enter(uint32_t begin, uint32_t trips) {
  begin_ = end_ = begin;
  trips_ = trips;
  iteration_ = 0;
  if (trips != 0) loop_position_ = begin;
  kind_ = trips != 0 ? 1 : begin == 0 ? 2 : 3;
  uint64_t records = 0;
  for (; end_ < ops_.size(); ++end_) {
    const Op& op = ops_[end_];
    if (op.kind == OpKind::kLoop || op.kind == OpKind::kEndLoop) break;
    const bool is_access = op.kind == OpKind::kAccess;
    if (is_access) records += program_->tile(op.argument).size();
    kind_ = combine(
        kind_, uint64_t{is_access ? op.site : op.argument} << 8 | static_cast<uint32_t>(op.kind));
  }
  kind_ = combine(kind_, end_ == ops_.size());
  size_class_ = static_cast<uint32_t>(std::bit_width(records));
}

void Step::advance(uint32_t count) {
  if ((iteration_ += count) < trips_) return;
  const bool enters_loop = trips_ == 0 && end_ < ops_.size();
  enter(end_ + 1, enters_loop ? ops_[end_].argument : 0);
}

StepTimes::StepTimes(const Program& program, const MachineSpec& machine,
                     std::span<const WorkgroupSlot> slots)
    : program_(program),
      cus_per_die_(machine.cus_per_die),
      places_(slots),
      slots_(slots.size()),
      residents_(machine.dies * machine.cus_per_die) {}

void StepTimes::place(uint32_t slot, const Step& step, Time now) {
  const int change = !step.is_past_end() - slots_[slot].is_live;
  residents_[cu_of(slot)] += change;
  live_slots_ += change;
  slots_[slot] = {step, now, !step.is_past_end()};
}

std::array<uint64_t, 3> StepTimes::keys(uint32_t slot, const Step& step) const {
  const uint64_t setting = combine(step.kind(), residents_[cu_of(slot)] << 8 | step.size_class());
  return {step.kind(), setting, combine(setting, places_[slot].die)};
}

void StepTimes::end_step(uint32_t slot, Time now, bool waited) {
  Slot& state = slots_[slot];
  for (size_t at = 0; const uint64_t key : keys(slot, state.step)) {
    Sums& sums = tables_[at++][key].in_window;
    sums.count += 1;
    sums.ticks += static_cast<double>(now - std::min(now, state.began_at));
    sums.paced += !waited;
  }
  ++steps_;
  state.began_at = now;
  state.step.advance(1);
}

void StepTimes::end_workgroup(uint32_t slot, Time now) {
  if (slots_[slot].is_live) end_step(slot, now, true);
  place(slot, {}, now);
}

void StepTimes::begin_window() {
  steps_ = 0;
  for (Table& table : tables_) {
    for (auto& [key, times] : table) times.in_window = {};
  }
}

bool StepTimes::has_enough() {
  for (auto& [kind, times] : kinds_) times.in_progress = 0;
  for (const Slot& slot : slots_) {
    if (slot.is_live) ++kinds_[slot.step.kind()].in_progress;
  }
  double unmeasured = 0;
  for (const auto& [kind, times] : kinds_) {
    if (times.in_window.count < kSamplesPerSlot * times.in_progress)
      unmeasured += times.in_progress;
  }
  return unmeasured <= kUnmeasuredSlots * static_cast<double>(live_slots_);
}

void StepTimes::end_window() {
  ++window_;
  for (Table& table : tables_) {
    const double slots =
        static_cast<double>(live_slots_) /
        (&table != &tables_.back() ? 1 : static_cast<double>(residents_.size() / cus_per_die_));
    for (auto& [key, times] : table) {
      if (times.in_window.count == 0) continue;
      const Sums old = times.known, added = times.in_window;
      const double kept = old.count == 0 ? 0 : std::min(kPriorPerSlot * slots / old.count, 1.0);
      times.known = {old.count * kept + added.count, old.ticks * kept + added.ticks,
                     old.paced * kept + added.paced};
      times.window = window_;
    }
  }
}

std::optional<StepTimes::Estimate> StepTimes::estimate(uint32_t slot, const Step& step) const {
  const Times* best = nullptr;
  for (size_t at = 0; const uint64_t key : keys(slot, step)) {
    const auto found = tables_[at].find(key);
    if (found == tables_[at].end() || found->second.known.count == 0) break;
    const Times& times = found->second;
    if (best && (times.known.count < kFewestSamples || times.window != best->window)) break;
    const bool is_by_die = ++at == tables_.size();
    if (is_by_die && std::abs(times.known.mean().ticks / best->known.mean().ticks - 1) < kOwnPace)
      break;
    best = &times;
  }
  return best ? std::optional(best->known.mean()) : std::nullopt;
}

}  // namespace numaloc::sim
