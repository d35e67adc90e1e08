#include "sim/sampling/sampled_run.hpp"

#include <map>
#include <utility>

#include "sim/sampling/convoys.hpp"
#include "sim/sampling/extrapolation.hpp"
#include "sim/sampling/restarts.hpp"
#include "sim/sampling/warmer.hpp"
#include "sim/sampling/windows.hpp"

namespace numaloc::sim {
namespace {

constexpr uint64_t kFewestRecords = 1 << 15;
constexpr uint32_t kSkipsPerLook = 8;

// A skip aims at this share of the dispatch, and at this many times what a sample costs.
constexpr double kSkippedShare = 1.0 / 10, kLeastGain = 20;
// It grows while the windows on either side of one agree this well, in pace and in hit rates.
constexpr double kAgreement = 0.02, kLongestSkip = 4;
constexpr double kGrownShare = 1.0 / 3;  // at most, where two windows are all that tell of it
// The first window saw cold caches and a clock that had yet to fall.
constexpr double kFirstSkip = 0.25;
constexpr double kShortestSkip = 1.5;   // times what was last simulated
constexpr double kWarmingCost = 0.25;   // of a byte, against simulating it
constexpr double kSampledCost = 0.5;    // of either, once lines are sampled
constexpr double kDriftingSkip = 0.45;  // of the dispatch
constexpr double kPacedSkip = 2.5;      // times the window that measured the paces
constexpr double kConvoyBytes = 250e9;  // a larger dispatch would take minutes to run whole
constexpr double kNearlyWhole = 0.9;

// The mean share of a skip for which the slots that it empties are empty.
double emptied_share(const Skip& skip) {
  double ticks = 0, slots = 0;
  for (const std::vector<Stride>& strides : skip.strides) {
    if (strides.empty() || strides.back().end() >= skip.ticks) continue;
    ticks += skip.ticks - strides.back().end(), ++slots;
  }
  return ticks / slots / skip.ticks;
}

class SampledRun {
 public:
  SampledRun(const MachineSpec& machine, const ScheduledDispatch& dispatch,
             const RunOptions& options, Dispatcher& dispatcher, MemorySystem& memory, TimedRun& run,
             bool is_last)
      : machine_(machine),
        program_(*dispatch.program),
        dispatcher_(dispatcher),
        memory_(memory),
        rows_(memory.counters().rows),
        run_(run),
        sizes_(program_, memory),
        survey_(machine, dispatch, dispatcher.slots().size(), sizes_),
        tiles_(TileCaches::make(machine, dispatch, dispatcher.slots(), options.unified, sizes_)),
        times_(program_, machine, dispatcher.slots(), run.residents(), tiles_.get()),
        windows_(machine, survey_, dispatcher, memory, run, times_, options.waits_for_drift),
        extrapolation_(survey_.bytes_by_row, machine.l2_side, !memory.was_written()),
        warmer_(machine, program_, options, dispatcher, memory, sizes_, extrapolation_, is_last) {
    if (tiles_) convoys_.emplace(machine, dispatch, dispatcher, options.unified, sizes_);
  }

  Time run(Time start) {
    run_.start(start, &times_);
    for (bool goes_on = windows_.settle(std::nullopt); goes_on;) {
      auto window = windows_.next(kinds_to_see());
      if (!window) break;
      if (!is_next_window_alike_ || (window->has_drifted && !last_window_.has_drifted) ||
          !windows_.has_kept(slots_after_skip_)) {
        end_last_skip(nullptr);
      }
      if (!window->is_steady) continue;
      end_last_skip(&*window);
      const bool must_run =
          convoys_ && survey_.bytes < kConvoyBytes && convoys_->forbid_skip(*window);
      if (auto skip = must_run ? std::nullopt : plan(*window)) {
        goes_on = windows_.settle(take(std::move(*skip), std::move(*window)));
      } else {
        windows_.lengthen();
      }
    }
    end_last_skip(nullptr);
    memory_.counters().sampled = std::min(windows_.simulated_bytes() / survey_.bytes, 1.0);
    extrapolation_.scale(memory_.counters(), tiles_.get());
    memory_.counters().is_rough = is_rough();
    return static_cast<Time>(std::min<double>(skipped_ticks_, kTimeLimit));
  }

 private:
  bool is_rough() const {
    if (memory_.counters().sampled > kNearlyWhole) return false;
    const Window whole = {std::vector<Row>(rows_.size()), rows_, {}};
    return windows_.may_drift() || has_skipped_lock_step_ ||
           (convoys_ && (convoys_->give_hits(whole) || convoys_->has_lock_step()));
  }

  // Now and then, a window must see the kinds of step that took most of the last skip.
  std::vector<std::pair<uint64_t, double>> kinds_to_see() const {
    std::vector<std::pair<uint64_t, double>> kinds;
    if (skips_ % kSkipsPerLook != 1) return kinds;
    for (const auto& [kind, spent] : spent_) kinds.emplace_back(kind, spent.ticks);
    return kinds;
  }

  // What the skip after a window aims at. It undoes some of a drift, so after one it goes far.
  double bytes_to_skip(const Window& window) const {
    if (window.has_drifted) return (windows_.follows_drift() ? kDriftingSkip : 1) * survey_.bytes;
    if (window.has_paced) return kPacedSkip * window.length.bytes;
    const double cost =
        (windows_.settling().bytes + window.length.bytes + kWarmingCost * warmer_.warmed_bytes()) *
        (memory_.line_halvings() == 0 ? 1 : kSampledCost);
    // A very long dispatch can afford more windows, and has more time in which to change.
    const double share =
        std::clamp(2 * std::sqrt(cost / survey_.bytes), kSkippedShare / 4, kSkippedShare);
    const double usual = std::max(share * survey_.bytes, kLeastGain * cost);
    if (skips_ == 0) return std::max(kFirstSkip * usual, bytes_to_fill_llc(usual));
    // Steps of the golden ratio keep the windows from falling at one phase of the rounds.
    const double varied = usual * (0.75 + std::fmod(skips_ * 0.618, 1.0) / 2);
    return std::min(varied * growth_, std::max(varied, (tiles_ ? 1 : kGrownShare) * survey_.bytes));
  }

  // Stores cost little until they have filled the LLC, so an earlier window would set too quick a
  // pace. Returns 0 if that takes more than `most_bytes`, or most of the dispatch.
  double bytes_to_fill_llc(double most_bytes) const {
    if (survey_.stored_bytes <= 2 * machine_.llc_bytes()) return 0;
    const double bytes = machine_.llc_bytes() / survey_.stored_bytes * survey_.bytes;
    return bytes < most_bytes ? bytes : 0;
  }

  std::optional<Skip> plan(const Window& window) const {
    const Mark &settling = windows_.settling(), &length = window.length;
    const double ticks = bytes_to_skip(window) * length.ticks / std::max(length.bytes, 1.0);
    Skip skip =
        plan_skip(program_, machine_, dispatcher_, run_, times_, ticks, 1.25 * settling.ticks);
    const double window_ticks = window.has_drifted || window.has_paced ? 0 : length.ticks;
    if (skip.ticks < kShortestSkip * (settling.ticks + window_ticks)) return std::nullopt;
    return skip;
  }

  // Returns when every slot is at work again.
  Time take(Skip skip, Window window) {
    // Filling a whole LLC would cost more than the windows do.
    if (machine_.llc) windows_.sample_lines();
    if (tiles_) skip = follow_tiles(program_, dispatcher_, run_, times_, skip, *tiles_);
    warmer_.warm(skip, window, windows_.settling(), skips_ % kSkipsPerLook < 2);
    has_skipped_lock_step_ |= times_.lock_step().holds_many();

    const std::vector<TimedRun::Restart> restarts = restarts_after(skip);
    Time longest_delay = 0;
    for (const auto& each : restarts) longest_delay = std::max(longest_delay, each.delay);
    const size_t live_before = times_.live_slots();
    for (const std::vector<Stride>& strides : skip.strides) {
      for (const Stride& stride : strides) spent_[stride.first.kind()].add(stride);
    }
    for (auto& [kind, spent] : spent_) spent.each = spent.each_by(times_.mean(kind));
    const Time restarted_by = run_.now() + longest_delay + from_cycles(1);
    dispatcher_.skip(skip.started, live_before - restarts.size());
    run_.restart(restarts, skip.residents);
    skipped_ticks_ += last_skip_ticks_ = skip.ticks;
    times_.paces().end_skip();
    memory_.clock().pass(skip.ticks / from_cycles(1));
    is_next_window_alike_ =
        !skip.enters_last_round && !(window.has_drifted && dispatcher_.unstarted() == 0);
    next_weight_ = Windows::keeps(live_before, restarts.size()) ? 0.5 : emptied_share(skip);
    last_window_ = std::move(window);
    slots_after_skip_ = restarts.size();
    ++skips_;
    return restarted_by;
  }

  // The skip went as the window before it did. The truth is nearer the mean of that and the next
  // steady one, if the next one still has the same workgroups at work. If slots fell empty, the
  // next one is faster, and stands only for the time in which they were.
  void end_last_skip(const Window* next) {
    const double ticks = std::exchange(last_skip_ticks_, 0);
    if (ticks == 0) return;
    for (const auto& [each, weight] : {std::pair(&std::as_const(last_window_), 1 - next_weight_),
                                       std::pair(next ? next : &last_window_, next_weight_)}) {
      extrapolation_.add_window(each->before, each->after, ticks * weight / each->length.ticks);
    }
    double assumed = 0, now = 0;
    for (const auto& [kind, spent] : std::exchange(spent_, {})) {
      assumed += spent.ticks;
      if (spent.each > 0) now += spent.ticks * spent.each_by(times_.mean(kind)) / spent.each;
    }
    if (!next || assumed <= 0) return;
    skipped_ticks_ += ticks * (now / assumed - 1) * next_weight_;
    // The tile caches follow the hit rates through a skip.
    const double change = std::max(std::abs(now / assumed - 1), tiles_ ? 0 : change_in_hits(*next));
    if (change < kAgreement) growth_ = std::min(2 * growth_, kLongestSkip);
    if (change > 2 * kAgreement) growth_ = std::max(growth_ / 2, 1.0);
  }

  double change_in_hits(const Window& next) const {
    double change = 0;
    for (const Level level : {kL2, kLlc}) {
      const double reached = next.requests(level) / next.requests(kL2);
      const double hits = next.hit_rate(level) - last_window_.hit_rate(level);
      change = std::max(change, std::abs(hits) * std::min(reached, 1.0));
    }
    return change;
  }

  // Sums over a skip's steps of one kind, and the time of one as it was then estimated.
  struct Spent {
    double ticks = 0, steps = 0, latency = 0, each = 0;

    void add(const Stride& stride) {
      ticks += stride.each * stride.count;
      steps += stride.count;
      latency += stride.latency * stride.count;
    }
    double each_by(const StepTimes::Estimate& estimate) const {
      return estimate.ticks_at(latency / steps);
    }
  };

  const MachineSpec& machine_;
  const Program& program_;
  Dispatcher& dispatcher_;
  MemorySystem& memory_;
  std::vector<Row>& rows_;
  TimedRun& run_;
  AccessSizes sizes_;
  const Survey survey_;
  std::unique_ptr<TileCaches> tiles_;
  std::optional<Convoys> convoys_;
  StepTimes times_;
  Windows windows_;
  Extrapolation extrapolation_;
  Warmer warmer_;
  double growth_ = 1;
  Window last_window_;  // before the last skip
  size_t slots_after_skip_ = 0;
  double skipped_ticks_ = 0, last_skip_ticks_ = 0, next_weight_ = 0;
  uint32_t skips_ = 0;
  bool is_next_window_alike_ = true, has_skipped_lock_step_ = false;
  std::map<uint64_t, Spent> spent_;  // by kind of step, in the last skip
};

}  // namespace

bool can_be_sampled(const ScheduledDispatch& dispatch) {
  const Program& program = *dispatch.program;
  return program.num_records() >= kFewestRecords &&
         program.columns().streams.size() == program.num_workgroups();
}

Time run_sampled(const MachineSpec& machine, const ScheduledDispatch& dispatch,
                 const RunOptions& options, Dispatcher& dispatcher, MemorySystem& memory,
                 TimedRun& run, Time start, bool is_last) {
  return SampledRun(machine, dispatch, options, dispatcher, memory, run, is_last).run(start);
}

}  // namespace numaloc::sim
