#include "sim/clock.hpp"

#include <utility>

namespace numaloc::sim {
namespace {

// Work and traffic come in bursts, a loop iteration apart. Power is averaged over the first time,
// and the clock follows over the second, so that it does not swing with them.
constexpr double kMemoryCycles = 4096, kFollowingCycles = 4096;
constexpr double kLeastSpeed = 0.4;
constexpr double kHeadroom = 1.25;  // so that a moment without power to spare is made up for

}  // namespace

void Clock::reset(Time now, double compute_pj) {
  if (!spec_) return;
  const double spared_pj = std::min(burst_pj_, compute_pj);
  burst_pj_ -= spared_pj;
  charged_share_ = spared_pj > 0 ? 1 - spared_pj / compute_pj : 1;
  activity = {};
  changes_pj_ = {};
  drawn_pj_ = 0;
  last_cycle_ = cycle_of(now);
  next_cycle_ = last_cycle_ + kPeriodCycles;
  speed_ = 1;
  stretch_ = {};
  cycles_ = own_cycles_ = recent_cycles_ = recent_own_cycles_ = core_pj_ = uncore_pj_ = 0;
}

__attribute__((noinline)) void Clock::adjust(uint64_t cycle) {
  const uint64_t periods = (cycle - last_cycle_) / kPeriodCycles;
  for (uint64_t passed = 0; passed < std::min(periods, kPeriods); ++passed) {
    drawn_pj_ += std::exchange(changes_pj_[period_++ % kPeriods], 0);
    activity.compute_pj += drawn_pj_;
  }
  const auto elapsed = static_cast<double>(periods * kPeriodCycles);
  const double kept = std::exp(-elapsed / kMemoryCycles);
  const auto energy = [&](uint64_t sectors, double pj_per_byte) {
    return static_cast<double>(sectors) * sector_bytes_ * pj_per_byte;
  };
  const Activity done = std::exchange(activity, {});
  pass(elapsed);
  last_cycle_ += periods * kPeriodCycles;
  next_cycle_ = last_cycle_ + kPeriodCycles;
  if (is_held_) return;

  recent_cycles_ = (recent_cycles_ + elapsed) * kept;
  recent_own_cycles_ = (recent_own_cycles_ + elapsed * speed_) * kept;
  core_pj_ =
      (core_pj_ + done.compute_pj * charged_share_ + energy(done.l2, spec_->l2_pj_per_byte)) * kept;
  uncore_pj_ = (uncore_pj_ + energy(done.fabric, spec_->fabric_pj_per_byte) +
                energy(done.memory, spec_->memory_pj_per_byte)) *
               kept;
  if (core_pj_ <= 0) return;

  // The voltage falls with the clock, so the cores' power goes with the square of their speed.
  const double left_pj = std::max(spec_->budget_pj - uncore_pj_ / recent_cycles_, 0.0);
  const double allowed = std::sqrt(left_pj * recent_own_cycles_ / core_pj_);
  const double followed =
      (std::min(allowed, kHeadroom) - speed_) * std::min(elapsed / kFollowingCycles, 1.0);
  speed_ = std::clamp(speed_ + followed, kLeastSpeed, 1.0);
  stretch_ = Stretch(1 / speed_);
}

}  // namespace numaloc::sim
