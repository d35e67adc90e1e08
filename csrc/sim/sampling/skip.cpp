#include "sim/sampling/skip.hpp"

#include <limits>
#include <queue>

namespace numaloc::sim {
namespace {

// Those that remain then run faster, which has to be measured.
constexpr double kEmptiedSlots = 0.3;
// A wait in one step of this many makes up for a workgroup's jitter, but only for this much of it.
constexpr double kHoldingPower = 48, kHeldJitter = 0.004;
constexpr double kLeadsOfARound = 4;     // within which half of its workgroups start
constexpr size_t kMaxStrides = 1 << 19;  // bounds the memory

// Drops the steps that begin at or after `end`.
void cut(std::vector<Stride>& strides, double end) {
  while (strides.size() > 1 && strides.back().begin >= end) strides.pop_back();
  if (!strides.empty() && strides.back().end() > end && strides.back().each > 0) {
    Stride& last = strides.back();
    const double begun = std::ceil((end - last.begin) / last.each);
    last.count = static_cast<uint32_t>(std::clamp<double>(begun, 1, last.count));
  }
}

double since_now(const TimedRun& run, Time time) {
  return static_cast<double>(static_cast<int64_t>(time - run.now()));
}

using Ending = std::pair<double, uint32_t>;  // and its slot
using Endings = std::priority_queue<Ending, std::vector<Ending>, std::greater<>>;

class Planner {
 public:
  Planner(const Program& program, const MachineSpec& machine, const Dispatcher& dispatcher,
          const TimedRun& run, const StepTimes& times, double wanted, double lead)
      : program_(program),
        dispatcher_(dispatcher),
        run_(run),
        times_(times),
        lead_(lead),
        unheld_share_(unheld_share(machine)),
        skip_{wanted, std::vector<std::vector<Stride>>(times.slots().size()),
              std::vector<uint32_t>(machine.dies), run.residents()},
        residents_(run.residents()),
        followed_(times.slots().size()) {
    for (const StepTimes::Slot& state : times.slots())
      workgroups_.push_back(state.step.workgroup());
  }

  Skip plan() && {
    for (uint32_t slot = 0; slot < followed_.size(); ++slot) {
      const StepTimes::Slot& state = times_.slots()[slot];
      if (state.is_live) follow(slot, state.step, since_now(run_, state.began_at));
    }
    double may_empty = kEmptiedSlots * static_cast<double>(times_.live_slots());
    while (!endings_.empty() && endings_.top().first < skip_.ticks + lead_) {
      const auto [time, slot] = endings_.top();
      endings_.pop();
      if (time != followed_[slot].ends_at) continue;  // its pace has changed since
      may_empty -= !replace(slot, time);
      if (may_empty < 0 || strides_ > kMaxStrides) stop_before(time);
    }
    if (skip_.ticks > 0) end();
    skip_.enters_last_round = skip_.ticks == last_round_at_;
    return std::move(skip_);
  }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  struct Followed {
    double ends_at = kNever;
    double ages_until = 0;  // the end of its last long loop
    uint32_t age_class = 0;
  };
  struct Turnover {
    double time;
    uint32_t slot;
    bool is_refilled;
  };

  void stop_before(double time) { skip_.ticks = std::min(skip_.ticks, time - lead_); }
  uint32_t& started(uint32_t slot) {
    return skip_.started[dispatcher_.queue_of(dispatcher_.slots()[slot].die)];
  }

  // What is left of a workgroup's jitter.
  double slowness(uint32_t slot, const Step& step, const StepTimes::Estimate& estimate) const {
    const auto of = [&](uint32_t any) {
      return run_.jitter().slowness(workgroups_[any], step.loop_position());
    };
    if (estimate.takes_turns) return residents_.mean_of_rivals(slot, of);
    if (times_.lock_step().holds(slot, step)) return 0;
    // Where memory sets the pace, it also holds workgroups that share data together.
    return of(slot) * std::max(std::pow(estimate.paced_by_compute, kHoldingPower), unheld_share_);
  }

  // Adds a workgroup's strides from `step` on.
  void follow(uint32_t slot, Step step, double time) {
    Followed& followed = followed_[slot] = {kNever, 0, times_.age_class(slot, residents_)};
    for (; !step.is_past_end(); step.advance(step.alike())) {
      if (time >= skip_.ticks + lead_ && !skip_.strides[slot].empty()) return;
      const auto estimate = times_.estimate(slot, step, residents_);
      if (!estimate) return stop_before(skip_.strides[slot].empty() ? 0 : time);
      const double each =
          estimate->ticks * times_.paces().share(slot) * (1 + slowness(slot, step, *estimate));
      time = std::max(time, -each);  // a step that is overdue ends now
      time = skip_.strides[slot]
                 .emplace_back(Stride{step, step.alike(), time, each, estimate->latency,
                                      estimate->takes_turns})
                 .end();
      if (step.is_in_long_loop()) followed.ages_until = time;
      ++strides_;
    }
    endings_.emplace(followed.ends_at = time, slot);
  }

  // Ends a slot's workgroup, and returns whether another takes its place.
  bool replace(uint32_t slot, double time) {
    followed_[slot] = {};
    residents_.remove(slot);
    const auto workgroup = dispatcher_.upcoming(dispatcher_.slots()[slot].die, started(slot));
    turnovers_.push_back({time, slot, workgroup.has_value()});
    if (workgroup) {
      ++started(slot);
      residents_.add(slot);
      follow(slot, Step(program_, workgroups_[slot] = *workgroup), time);
      watch_for_last_round(time);
    }
    for (const uint32_t other : residents_.around(slot)) {
      if (followed_[other].ages_until > time &&
          followed_[other].age_class != times_.age_class(other, residents_)) {
        change_pace(other, time);
      }
    }
    return workgroup.has_value();
  }

  // Call as a workgroup starts. There is a last round only if its workgroups start together.
  void watch_for_last_round(double time) {
    if (--unstarted_ == followed_.size() / 2) half_started_at_ = time;
    if (unstarted_ != 0 || time - half_started_at_ > kLeadsOfARound * lead_) return;
    last_round_at_ = time + 2 * lead_;
    skip_.ticks = std::min(skip_.ticks, last_round_at_);
  }

  void change_pace(uint32_t slot, double time) {
    std::vector<Stride>& strides = skip_.strides[slot];
    // A workgroup that began at this very time keeps its first stride.
    cut(strides, std::nextafter(time, kNever));
    Step step = strides.back().first;
    step.advance(strides.back().count);
    follow(slot, step, strides.back().end());
  }

  // Takes back what was followed past the end.
  void end() {
    for (std::vector<Stride>& strides : skip_.strides) cut(strides, skip_.ticks);
    for (const auto& [time, slot, is_refilled] : turnovers_) {
      if (time >= skip_.ticks) {
        started(slot) -= is_refilled;
        continue;
      }
      skip_.residents.remove(slot);
      if (is_refilled) skip_.residents.add(slot);
    }
  }

  const Program& program_;
  const Dispatcher& dispatcher_;
  const TimedRun& run_;
  const StepTimes& times_;
  const double lead_, unheld_share_;
  Skip skip_;
  Residents residents_;               // at the latest ending
  std::vector<Followed> followed_;    // by slot
  std::vector<uint32_t> workgroups_;  // by slot
  Endings endings_;
  std::vector<Turnover> turnovers_;
  size_t strides_ = 0, unstarted_ = dispatcher_.unstarted();
  double half_started_at_ = -kNever, last_round_at_ = kNever;
};

// The tile caches cannot take a step back, so it never looks ahead. It ends where the plan did, or
// sooner if it meets what the plan stopped short of.
class TileFollower {
 public:
  TileFollower(const Program& program, Dispatcher& dispatcher, const TimedRun& run,
               const StepTimes& times, const Skip& planned, TileCaches& tiles)
      : program_(program),
        dispatcher_(dispatcher),
        run_(run),
        times_(times),
        tiles_(tiles),
        skip_{planned.ticks, std::vector<std::vector<Stride>>(planned.strides.size()),
              std::vector<uint32_t>(planned.started.size()), run.residents(),
              planned.enters_last_round},
        slots_(planned.strides.size()),
        may_empty_(kEmptiedSlots * static_cast<double>(times.live_slots())) {}

  Skip follow() && {
    endings_.reset(slots_.size(), 0);
    for (uint32_t slot = 0; slot < slots_.size(); ++slot) {
      const StepTimes::Slot& state = times_.slots()[slot];
      slots_[slot].step = state.step;
      if (!state.is_live || !estimate(slot)) continue;  // the plan has found them all known
      add_stride(slot, since_now(run_, state.began_at), state.latency);
      await_end(slot);
    }
    tiles_.begin_skip();
    for (std::optional<uint32_t> slot; (slot = endings_.pop());) {
      const double time = slots_[*slot].ends_at;
      if (time >= skip_.ticks) continue;
      dispatcher_.poll(1);
      if (strides_ > kMaxStrides || !take_step(*slot, time)) skip_.ticks = time;
    }
    tiles_.end_skip(skip_.ticks);
    return std::move(skip_);
  }

 private:
  struct Slot {
    Step step;
    std::optional<StepTimes::Estimate> estimate;  // none once a neighbour has changed
    double jitter = 1, ends_at = 0;
  };

  void await_end(uint32_t slot) {
    const double time = slots_[slot].ends_at = skip_.strides[slot].back().end();
    endings_.push(slot,
                  std::max(cycle_of(static_cast<int64_t>(std::max(time, 0.0))), endings_.cycle()));
  }

  bool estimate(uint32_t slot) {
    Slot& at = slots_[slot];
    at.estimate = times_.estimate(slot, at.step, skip_.residents);
    at.jitter = 1 + run_.jitter().slowness(at.step.workgroup(), at.step.loop_position());
    return at.estimate.has_value();
  }

  void add_stride(uint32_t slot, double time, double latency) {
    const double each = slots_[slot].estimate->ticks_at(latency) * slots_[slot].jitter;
    skip_.strides[slot].push_back({slots_[slot].step, 1, std::max(time, -each), each, latency});
    ++strides_;
  }

  // Returns false if the skip cannot go on.
  bool take_step(uint32_t slot, double time) {
    const uint32_t die = dispatcher_.slots()[slot].die;
    uint32_t& started = skip_.started[dispatcher_.queue_of(die)];
    Step& step = slots_[slot].step;
    const bool is_alike = step.alike() > 1 && slots_[slot].estimate;
    step.advance(1);
    const bool starts = step.is_past_end();
    if (starts) {
      for (const uint32_t other : skip_.residents.around(slot)) slots_[other].estimate.reset();
      skip_.residents.remove(slot);
      const auto workgroup = dispatcher_.upcoming(die, started);
      if (!workgroup) return --may_empty_ >= 0;
      skip_.residents.add(slot);
      step = Step(program_, *workgroup);
    }
    if (!is_alike && !estimate(slot)) return false;
    started += starts;
    const double latency = tiles_.touch(slot, step, static_cast<double>(run_.now()) + time);
    if (Stride& last = skip_.strides[slot].back(); is_alike && last.latency == latency) {
      ++last.count;
    } else {
      add_stride(slot, time, latency);
    }
    await_end(slot);
    return true;
  }

  const Program& program_;
  Dispatcher& dispatcher_;
  const TimedRun& run_;
  const StepTimes& times_;
  TileCaches& tiles_;
  Skip skip_;
  std::vector<Slot> slots_;
  EventQueue endings_;
  double may_empty_;
  size_t strides_ = 0;
};

}  // namespace

double unheld_share(const MachineSpec& machine) {
  return 1 - kHeldJitter / std::max(machine.loop_jitter, kHeldJitter);
}

Skip plan_skip(const Program& program, const MachineSpec& machine, const Dispatcher& dispatcher,
               const TimedRun& run, const StepTimes& times, double wanted, double lead) {
  return Planner(program, machine, dispatcher, run, times, wanted, lead).plan();
}

Skip follow_tiles(const Program& program, Dispatcher& dispatcher, const TimedRun& run,
                  const StepTimes& times, const Skip& planned, TileCaches& tiles) {
  return TileFollower(program, dispatcher, run, times, planned, tiles).follow();
}

}  // namespace numaloc::sim
