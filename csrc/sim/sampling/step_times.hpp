// How long each kind of step has lately taken.
#pragma once

#include <unordered_map>

#include "sim/residents.hpp"
#include "sim/sampling/lock_step.hpp"
#include "sim/sampling/slot_paces.hpp"
#include "sim/sampling/tile_caches.hpp"

namespace numaloc::sim {

// What held up a workgroup's first wave in one step.
struct Waits {
  Time for_data = 0;
  bool set_pace = false;  // memory did, in any way
  Time vector_work = 0;   // its own, which holds up the others on its SIMD
};

// Follows the first wave in each slot of a timed run.
class StepTimes {
 public:
  struct Slot {
    Step step;  // past its end while the slot is empty
    Time began_at = 0;
    double latency = 0;  // of that step, by the tile caches
    uint32_t trips = 0;  // of the latest loop
    bool is_live = false;
    uint8_t unsettled_workgroups = 0;  // that must end before its steps count, if no loop is steady
  };
  struct Estimate {
    double ticks;
    double paced_by_compute;  // the share of these steps that never waited for memory
    // The mean of the steps' latencies, and how many times over they waited for it.
    double latency, exposure;
    // Its workgroup takes turns with others at a vector unit that is never idle. They all have one
    // pace then, and a wait for memory costs them nothing.
    bool takes_turns;

    double ticks_at(double other_latency) const {
      return std::max(ticks + exposure * (other_latency - latency), 0.0);
    }
  };

  // Without `tiles`, every latency is 0.
  StepTimes(const Program& program, const MachineSpec& machine,
            std::span<const WorkgroupSlot> slots, const Residents& residents, TileCaches* tiles);

  // What the run reports.
  void begin_workgroup(uint32_t slot, uint32_t workgroup, Time now) {
    paces_.begin_workgroup(slot, static_cast<double>(now));
    place(slot, Step(program_, workgroup), now);
  }
  void end_step(uint32_t slot, Time now, Waits waits);
  void end_workgroup(uint32_t slot, Time now, Waits waits);
  void restart(uint32_t slot, Time now);
  void place(uint32_t slot, const Step& step, Time now);

  const std::vector<Slot>& slots() const { return slots_; }
  bool follows_tiles() const { return tiles_; }
  const LockStep& lock_step() const { return lock_step_; }
  SlotPaces& paces() { return paces_; }
  const SlotPaces& paces() const { return paces_; }
  size_t live_slots() const { return live_slots_; }
  // Since the window began.
  double steps_per_slot() const {
    return static_cast<double>(steps_) / static_cast<double>(std::max<size_t>(live_slots_, 1));
  }

  void begin_window();
  // Whether the window has seen several times each the kinds of step that most slots are now in.
  bool has_enough();
  bool has_seen(uint64_t kind) const;  // in this window
  // Of the loops that the live slots are in, or were in last.
  double mean_trips() const;
  // Of the summed times of the window's steps, as a share of them.
  double standard_error() const;
  // The deviation of one step, as a share of the mean.
  double scatter() const { return standard_error() * std::sqrt(static_cast<double>(steps_)); }
  void end_window(Time now);

  // From the windows that have ended. None for a kind that they never saw.
  std::optional<Estimate> estimate(uint32_t slot, const Step& step,
                                   const Residents& residents) const;
  // A few classes, from the oldest workgroups of a compute unit to the youngest. It is 0 for all
  // where age does not set the pace.
  uint32_t age_class(uint32_t slot, const Residents& residents) const;
  Estimate mean(uint64_t kind) const { return kinds_.at(kind).known.mean(); }

 private:
  struct Sums {
    double count = 0, ticks = 0, paced = 0, latency = 0, waiting = 0;
    double shared_work = 0;  // of the vector unit, during steps that had rivals
    double squares = 0;

    Estimate mean() const;
  };
  struct Times {
    Sums known, in_window;
    uint32_t window = 0;  // the last that added to `known`
    uint32_t in_progress = 0;
    uint32_t die = 0;  // and the setting, of its latest step
    uint64_t setting = 0;
  };
  using Table = std::unordered_map<uint64_t, Times>;

  enum Detail { kKind, kSetting, kDie, kAge, kDetails };
  using Keys = std::array<uint64_t, kDetails>;

  Keys keys(uint32_t slot, const Step& step, const Residents& residents) const;
  void begin_step(uint32_t slot, Time now);
  void find_die_paces();
  std::vector<LockStep::Runner> runners(Time now) const;
  std::optional<Estimate> usual(uint32_t slot, const Keys& key, const Step& step) const;
  const Times* find(Detail detail, uint64_t key) const;

  const Program& program_;
  const MachineSpec& machine_;
  std::span<const WorkgroupSlot> places_;
  std::vector<Slot> slots_;
  const Residents& residents_;
  TileCaches* tiles_;
  LockStep lock_step_;
  std::vector<double> die_paces_;  // in the last window, as shares of the usual time
  SlotPaces paces_{slots_.size()};
  size_t live_slots_ = 0, steps_ = 0;
  uint32_t window_ = 0;
  // A setting is a kind with its size and the number of workgroups on the same SIMDs. The last
  // two tables divide the settings further.
  std::array<Table, kDetails> tables_;
  Table& kinds_ = tables_[kKind];
};

}  // namespace numaloc::sim
