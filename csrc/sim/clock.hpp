// The compute units' clock, which a power budget lowers. Simulated time stays in cycles of the
// nominal clock; what runs on the lowered one, the L1s and L2s included, takes longer.
#pragma once

#include "sim/machine.hpp"
#include "sim/time.hpp"

namespace numaloc::sim {

// What has drawn power since the clock last looked. Traffic is in sectors.
struct Activity {
  double compute_pj = 0;
  uint64_t l2 = 0, fabric = 0, memory = 0;
};

class Clock {
 public:
  explicit Clock(const MachineSpec& machine)
      : spec_(machine.power),
        sector_bytes_(1u << machine.sector_shift),
        burst_pj_(spec_ ? spec_->burst_pj : 0) {}

  // Each dispatch finds its own clock: the one at which it could run again and again.
  // `compute_pj` is all that its waves will draw, over which what is left of the burst is spread.
  void reset(Time now, double compute_pj);
  // A trace finds the chip rested, and free to draw a little more than its budget.
  bool is_rested() const { return burst_pj_ > 0; }
  void forget_rest() { burst_pj_ = 0; }
  void tick(uint64_t cycle) {
    if (cycle >= next_cycle_) [[unlikely]] {
      adjust(cycle);
    }
  }

  // Work is booked before it is done. Its energy is drawn evenly while it runs.
  void draw(double energy_pj, Time begin, Time end) {
    if (!spec_) return;
    const auto period = [&](Time time) {
      return std::min((std::max(cycle_of(time), last_cycle_) - last_cycle_) / kPeriodCycles,
                      kPeriods - 2);
    };
    const uint64_t first = period(begin), past = period(end) + 1;
    const double each = energy_pj / static_cast<int>(past - first);
    changes_pj_[(period_ + first) % kPeriods] += each;
    changes_pj_[(period_ + past) % kPeriods] -= each;
  }

  // While it is held, it keeps its speed and takes no note of what draws power.
  void hold(bool is_held) { is_held_ = is_held; }

  double speed() const { return speed_; }
  Stretch stretch() const { return stretch_; }
  double mean_speed() const { return cycles_ == 0 ? 1 : own_cycles_ / cycles_; }
  // Counts time at the present speed, such as that of a skip.
  void pass(double cycles) { cycles_ += cycles, own_cycles_ += cycles * speed_; }

  Activity activity;

 private:
  static constexpr uint64_t kPeriodCycles = 256, kPeriods = 256;

  void adjust(uint64_t cycle);

  std::optional<PowerSpec> spec_;
  double sector_bytes_, burst_pj_;
  double charged_share_ = 1;  // of the compute energy, against the budget
  uint64_t last_cycle_ = 0, next_cycle_ = UINT64_MAX;
  uint64_t period_ = 0;
  double drawn_pj_ = 0;                           // in each period
  std::array<double, kPeriods> changes_pj_ = {};  // of that, in the periods to come
  bool is_held_ = false;
  double speed_ = 1;
  Stretch stretch_;
  double cycles_ = 0, own_cycles_ = 0;
  // Sums in which the past fades.
  double recent_cycles_ = 0, recent_own_cycles_ = 0, core_pj_ = 0, uncore_pj_ = 0;
};

}  // namespace numaloc::sim
