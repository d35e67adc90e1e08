#include "sim/sampling/step_times.hpp"

namespace numaloc::sim {
namespace {

constexpr double kSamplesPerSlot = 2, kUnmeasuredSlots = 0.1, kFewestSamples = 4;
// What earlier windows found counts as this many samples for each slot, so that a window that
// catches only a few steps of a kind does not overrule them.
constexpr double kPriorPerSlot = 0.125;
// Dies that share data wait for each other, so a small difference in their paces does not last.
// Outside long loops, much of it is only the part of a round at which a window finds them.
constexpr double kOwnPace = 0.15, kOwnPaceInLongLoops = 0.04;
constexpr size_t kAgeClasses = 4;
constexpr double kSaturated = 0.99;

}  // namespace

StepTimes::Estimate StepTimes::Sums::mean() const {
  return {ticks / count, paced / count, latency / count, latency > 0 ? waiting / latency : 0,
          shared_work > kSaturated * ticks};
}

StepTimes::StepTimes(const Program& program, const MachineSpec& machine,
                     std::span<const WorkgroupSlot> slots, const Residents& residents,
                     TileCaches* tiles)
    : program_(program),
      machine_(machine),
      places_(slots),
      slots_(slots.size()),
      residents_(residents),
      tiles_(tiles),
      lock_step_(slots.size()),
      die_paces_(machine.dies, 1) {}

void StepTimes::place(uint32_t slot, const Step& step, Time now) {
  live_slots_ += !step.is_past_end() - slots_[slot].is_live;
  slots_[slot].step = step;
  slots_[slot].is_live = !step.is_past_end();
  begin_step(slot, now);
}

void StepTimes::begin_step(uint32_t slot, Time now) {
  Slot& state = slots_[slot];
  state.began_at = now;
  if (state.step.trips() != 0) state.trips = state.step.trips();
  if (!tiles_ || state.step.is_past_end()) return;
  state.latency = tiles_->touch(slot, state.step, static_cast<double>(now));
}

// The start of a workgroup queues behind the stores that ended the last one. A skip leaves none.
void StepTimes::restart(uint32_t slot, Time now) {
  place(slot, {}, now);
  slots_[slot].unsettled_workgroups = 2;
}

uint32_t StepTimes::age_class(uint32_t slot, const Residents& residents) const {
  const size_t count = residents.around(slot).size();
  if (machine_.cu.age_bias == 0 || count <= 1) return 0;
  return static_cast<uint32_t>(1 + residents.older_than(slot) * kAgeClasses / count);
}

StepTimes::Keys StepTimes::keys(uint32_t slot, const Step& step, const Residents& residents) const {
  const uint64_t setting = combine(step.kind(), residents.rivals(slot) << 8 | step.size_class());
  const uint32_t age = step.is_in_long_loop() ? age_class(slot, residents) : 0;
  return {step.kind(), setting, combine(setting, places_[slot].die), combine(setting, age)};
}

void StepTimes::end_step(uint32_t slot, Time now, Waits waits) {
  Slot& state = slots_[slot];
  const auto ticks = static_cast<double>(now - std::min(now, state.began_at));
  if (state.step.is_steady()) state.unsettled_workgroups = 0;
  const Keys step_keys = keys(slot, state.step, residents_);
  if (!tiles_ && state.step.is_steady())
    lock_step_.add_step(slot, state.step, step_keys[kAge], ticks);
  const double waves = residents_.rivals(slot) > 1 ? residents_.waves_on_simd(slot) : 0;
  for (size_t at = 0; const uint64_t key : step_keys) {
    if (state.unsettled_workgroups != 0) break;
    Times& times = tables_[at++][key];
    times.setting = step_keys[kSetting], times.die = places_[slot].die;
    Sums& sums = times.in_window;
    sums.count += 1;
    sums.ticks += ticks;
    sums.squares += ticks * ticks;
    sums.paced += !waits.set_pace;
    sums.latency += state.latency;
    sums.waiting += static_cast<double>(waits.for_data);
    sums.shared_work += static_cast<double>(waits.vector_work) * waves;
  }
  ++steps_;
  state.step.advance(1);
  begin_step(slot, now);
}

void StepTimes::end_workgroup(uint32_t slot, Time now, Waits waits) {
  waits.set_pace = true;
  if (slots_[slot].is_live) end_step(slot, now, waits);
  place(slot, {}, now);
  slots_[slot].unsettled_workgroups -= slots_[slot].unsettled_workgroups != 0;
}

void StepTimes::begin_window() {
  steps_ = 0;
  lock_step_.begin_window();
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

bool StepTimes::has_seen(uint64_t kind) const { return kinds_.at(kind).in_window.count != 0; }

double StepTimes::mean_trips() const {
  double trips = 0;
  for (const Slot& slot : slots_) trips += slot.is_live ? slot.trips : 0;
  return trips / static_cast<double>(std::max<size_t>(live_slots_, 1));
}

double StepTimes::standard_error() const {
  double ticks = 0, variance = 0;
  for (const auto& [key, times] : tables_[kAge]) {
    const Sums& sums = times.in_window;
    ticks += sums.ticks;
    if (sums.count != 0) variance += sums.squares - sums.ticks * sums.ticks / sums.count;
  }
  return ticks > 0 ? std::sqrt(std::max(variance, 0.0)) / ticks : 0;
}

// One kind of step may be slow on a die by chance, so a die is judged by all of them.
void StepTimes::find_die_paces() {
  std::vector<double> own(machine_.dies), usual(machine_.dies);
  for (const auto& [key, times] : tables_[kDie]) {
    const Sums& sums = times.in_window;
    if (sums.count == 0) continue;
    own[times.die] += sums.ticks;
    usual[times.die] += sums.count * tables_[kSetting].at(times.setting).in_window.mean().ticks;
  }
  for (uint32_t die = 0; die < machine_.dies; ++die)
    die_paces_[die] = usual[die] > 0 ? own[die] / usual[die] : 1;
}

void StepTimes::end_window(Time now) {
  ++window_;
  find_die_paces();
  for (Table& table : tables_) {
    const size_t parts = &table == &tables_[kDie]   ? machine_.dies
                         : &table == &tables_[kAge] ? kAgeClasses
                                                    : 1;
    const double slots = static_cast<double>(live_slots_) / static_cast<double>(parts);
    for (auto& [key, times] : table) {
      if (times.in_window.count == 0) continue;
      const Sums old = times.known, added = times.in_window;
      const double kept = old.count == 0 ? 0 : std::min(kPriorPerSlot * slots / old.count, 1.0);
      times.known = {
          old.count * kept + added.count,     old.ticks * kept + added.ticks,
          old.paced * kept + added.paced,     old.latency * kept + added.latency,
          old.waiting * kept + added.waiting, old.shared_work * kept + added.shared_work};
      times.window = window_;
    }
  }
  // The tile caches hold sharers together by themselves.
  if (!tiles_) lock_step_.end_window(runners(now));
}

std::vector<LockStep::Runner> StepTimes::runners(Time now) const {
  std::vector<LockStep::Runner> found;
  for (uint32_t slot = 0; slot < slots_.size(); ++slot) {
    const Slot& state = slots_[slot];
    if (!state.is_live || !state.step.is_steady()) continue;
    const Keys key = keys(slot, state.step, residents_);
    const auto each = usual(slot, key, state.step);
    if (!each || each->ticks <= 0) continue;
    const auto elapsed = static_cast<double>(static_cast<int64_t>(now - state.began_at));
    const double iterations = state.step.iteration() + elapsed / mean(key[kKind]).ticks;
    found.push_back({state.step.loop_key(), iterations, slot, key[kAge], each->ticks});
  }
  return found;
}

const StepTimes::Times* StepTimes::find(Detail detail, uint64_t key) const {
  const auto found = tables_[detail].find(key);
  return found == tables_[detail].end() || found->second.known.count == 0 ? nullptr
                                                                          : &found->second;
}

std::optional<StepTimes::Estimate> StepTimes::estimate(uint32_t slot, const Step& step,
                                                       const Residents& residents) const {
  const Keys key = keys(slot, step, residents);
  auto each = usual(slot, key, step);
  if (each && !each->takes_turns)
    each->ticks = lock_step_.ticks(slot, step, key[kAge], each->ticks);
  return each;
}

std::optional<StepTimes::Estimate> StepTimes::usual(uint32_t slot, const Keys& key,
                                                    const Step& step) const {
  const Times* const kind = find(kKind, key[kKind]);
  if (!kind) return std::nullopt;
  const auto in_detail = [&](Detail detail) -> std::optional<Estimate> {
    const Times* const times = find(detail, key[detail]);
    if (!times || times->known.count < kFewestSamples || times->window != kind->window) return {};
    return times->known.mean();
  };
  const auto setting = in_detail(kSetting);
  if (!setting) return kind->known.mean();
  Estimate best = *setting;
  const double own_pace = step.is_in_long_loop() ? kOwnPaceInLongLoops : kOwnPace;
  if (std::abs(die_paces_[places_[slot].die] - 1) >= own_pace)
    best = in_detail(kDie).value_or(best);
  if (const auto by_age = in_detail(kAge); by_age && step.is_in_long_loop() && setting->ticks > 0) {
    best.ticks *= by_age->ticks_at(setting->latency) / setting->ticks;
  }
  return best;
}

}  // namespace numaloc::sim
