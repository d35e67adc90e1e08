#include "sim/sampling/lock_step.hpp"

namespace numaloc::sim {
namespace {

constexpr double kSideBySide = 0.15;  // iterations
// A step that ends late shortens the next, so half of their variance cancels in a mean.
constexpr double kLastingNoise = 0.5;

}  // namespace

void LockStep::add_step(uint32_t slot, const Step& step, uint64_t setting, double ticks) {
  Slot& own = slots_[slot];
  if (!own.runs(step) || own.setting != setting)
    own = {step.workgroup(), step.loop_position(), setting};
  own.steps += 1, own.ticks += ticks, own.squares += ticks * ticks;
}

void LockStep::end_window(std::vector<Runner> runners) {
  std::ranges::sort(runners);
  if (std::ranges::adjacent_find(runners, {}, &Runner::loop) == runners.end()) return;
  find_own_paces(runners);
  const auto are_apart = [](const Runner& behind, const Runner& ahead) {
    return behind.loop != ahead.loop || ahead.iterations - behind.iterations > kSideBySide;
  };
  double held = 0, held_ticks = 0;
  for (auto first = runners.begin(), last = first; first != runners.end(); first = last) {
    last = std::adjacent_find(first, runners.end(), are_apart);
    last += last != runners.end();
    const std::span pack(first, last);
    if (pack.size() == 1) continue;
    double ticks = 0;
    for (const Runner& each : pack) ticks += each.usual_ticks * slots_[each.slot].own_share;
    for (const Runner& each : pack) slots_[each.slot].held_ticks = ticks / pack.size();
    held += pack.size(), held_ticks += ticks;
  }
  if (held > kManyHeld * runners.size()) pack_ticks_ = held_ticks / held;
}

// A few steps give a noisy mean, so each is believed as far as the means differ by more than noise.
void LockStep::find_own_paces(std::span<const Runner> runners) {
  double between = 0, noise = 0;
  for (const Runner& runner : runners) {
    Slot& own = slots_[runner.slot];
    if (own.steps < 2 || own.setting != runner.setting) continue;
    const double mean = own.ticks / own.steps, usual = runner.usual_ticks;
    own.own_share = mean / usual;
    between += (own.own_share - 1) * (own.own_share - 1);
    noise += (own.squares - mean * own.ticks) / (own.steps - 1) / own.steps / (usual * usual);
  }
  const double belief = between > 0 ? std::clamp(1 - kLastingNoise * noise / between, 0.0, 1.0) : 0;
  for (Slot& own : slots_) own.own_share = 1 + belief * (own.own_share - 1);
}

bool LockStep::holds(uint32_t slot, const Step& step) const {
  return slots_[slot].held_ticks != 0 && slots_[slot].runs(step);
}

double LockStep::ticks(uint32_t slot, const Step& step, uint64_t setting,
                       double usual_ticks) const {
  const Slot& own = slots_[slot];
  if (holds(slot, step)) return own.held_ticks;
  const double ticks = usual_ticks * (own.runs(step) && own.setting == setting ? own.own_share : 1);
  // Alone, it waits for memory at every step, and so cannot outrun those that take turns to.
  return step.is_steady() ? std::max(ticks, pack_ticks_) : ticks;
}

}  // namespace numaloc::sim
