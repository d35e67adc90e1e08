// The stretches of a sampled run that are simulated, and how long each must be to be trusted.
#pragma once

#include "sim/sampling/survey.hpp"
#include "sim/timed_run.hpp"

namespace numaloc::sim {

// A point in a run, or the distance between two.
struct Mark {
  double ticks = 0, bytes = 0;

  Mark operator-(const Mark& other) const { return {ticks - other.ticks, bytes - other.bytes}; }
};

struct Window {
  std::vector<Row> before, after;
  Mark length;
  double steps = 0;          // of all slots
  bool is_steady = false;    // what follows may go as it did
  bool has_drifted = false;  // sharers have come apart in it, which takes whole rounds
  bool has_paced = false;    // it measured how fast they part, and is far longer than the next

  double count(Level level, uint64_t LevelCounters::* field) const;
  // One more than there were, so that it can be divided by.
  double requests(Level level) const {
    return count(level, &LevelCounters::hits) + count(level, &LevelCounters::misses) + 1;
  }
  double hit_rate(Level level) const {
    return count(level, &LevelCounters::hits) / requests(level);
  }
};

class Windows {
 public:
  using Kinds = std::span<const std::pair<uint64_t, double>>;  // of step, with their times

  Windows(const MachineSpec& machine, const Survey& survey, const Dispatcher& dispatcher,
          MemorySystem& memory, TimedRun& run, StepTimes& times, bool waits_for_drift);

  // Call at the start, and after each skip with the time at which every slot is at work again.
  // Returns false once the dispatch has ended.
  bool settle(std::optional<Time> restarted_by);
  const Mark& settling() const { return settling_; }
  // Returns nothing once the dispatch has ended. A window that has not seen most of `kinds`
  // goes on for up to a round.
  std::optional<Window> next(Kinds kinds);
  // With no steady state, ever longer windows keep the cost of looking for one small.
  void lengthen() { longer_ *= 1.25; }

  // Call once the result can no longer be exact. Windows are cheaper from then on.
  void sample_lines();
  // A sampled line counts only for itself.
  double simulated_bytes() const;

  // Whether a skip after drift should end before the dispatch does, to see where it has led.
  bool follows_drift() const { return follows_drift_; }
  bool may_drift() const {
    return has_seen_fragile_sharing_ || has_seen_loose_sharing_ || has_lost_hits_;
  }
  static bool keeps(size_t slots, size_t of_them);
  bool has_kept(size_t slots) const { return keeps(slots, times_.live_slots()); }

 private:
  // The least that a phase lasts. The steps are those of each slot.
  struct Length {
    double steps, cycles, bytes;
  };
  static constexpr Length kSettling = {2, 3000, 0}, kWindow = {3, 6000, 16 << 20};
  static constexpr uint32_t kSwingingWindows = 6;

  Mark mark() const;
  template <class IsDone>
  bool simulate(const Length& least, IsDone&& is_done);
  std::optional<Window> measure(double steps, Kinds kinds);
  bool needs_whole_rounds(bool is_erratic) const;
  bool is_representative(Kinds kinds) const;
  bool is_turnover(size_t started) const;
  // As when the clock rises and falls with each short round.
  bool swings() const { return unsteady_windows_ >= kSwingingWindows; }
  double rounds_left() const {
    return static_cast<double>(dispatcher_.unstarted()) / times_.slots().size();
  }
  bool is_last_round() const { return dispatcher_.unstarted() == 0; }

  // These are in drift.cpp.
  double l2_fills_per_loop(const Window& window) const;
  bool is_parted_by_jitter(const Window& window) const;
  bool is_fragile(const Window& window) const;
  bool is_loose(const Window& window) const;
  void watch_hits(const Window& window);
  bool is_worth_pacing() const;
  double drifting_rounds() const;
  std::optional<Window> measure_rounds(double rounds, Kinds kinds);
  std::optional<Window> pace_slots(Kinds kinds);
  std::optional<Window> drift(const Window& first, Kinds kinds);
  std::optional<Window> look_after_drift(Kinds kinds);
  std::optional<Window> collapse(const Window& first, double affordable_steps, Kinds kinds);

  const MachineSpec& machine_;
  const Survey& survey_;
  const Dispatcher& dispatcher_;
  MemorySystem& memory_;
  Clock& clock_;
  const std::vector<Row>& rows_;
  TimedRun& run_;
  StepTimes& times_;
  const double rounds_;
  const bool waits_for_drift_;
  std::optional<double> first_hit_rate_;
  Mark settling_;
  Time restarted_by_ = 0;
  uint32_t unsteady_windows_ = 0;  // in a row
  double least_steps_ = kWindow.steps, longer_ = 1, round_steps_ = 0, unsampled_bytes_ = 0;
  bool follows_drift_ = false, takes_whole_rounds_ = false, has_seen_fragile_sharing_ = false,
       has_seen_loose_sharing_ = false, has_lost_hits_ = false;
};

}  // namespace numaloc::sim
