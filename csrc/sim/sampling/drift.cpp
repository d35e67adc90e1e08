// The windows in which workgroups that share data drift apart. windows.cpp has the usual ones.
#include "sim/sampling/windows.hpp"

#include "sim/sampling/skip.hpp"

namespace numaloc::sim {
namespace {

// Erratic sharing is fragile if it gives this many L2 hits, and a loop is this many times as long
// as the L2 keeps a line. Contention may then drive the sharers apart, which no skip foresees.
constexpr double kSharedHits = 0.4, kSharedHitsWithoutSectors = 0.6, kFragileLoop = 2.4;
// Long rounds are too dear to wait for if jitter, which a skip does follow, parts their sharers by
// this share of the time for which the L2 keeps a line.
constexpr double kJitteredFills = 0.25;
// Slots mostly part at a steady rate, which two windows measure. Each is a round, or longer in a
// dispatch of more than a few. If many are left, a skip ends half way, and sharers get a part of a
// round to fall out of step again.
constexpr double kFewRounds = 20, kRoundsLeftToFollow = 16, kPartingRounds = 0.6;
// Hits may collapse instead if sharers start late, if rounds are long, or if they fall by this much
// in a round.
constexpr double kSteepFall = 0.02;
// Windows of this many rounds then follow, until the hit rate falls by less than this in two.
constexpr double kDriftingRounds = 2, kDriftedHits = 0.015;
constexpr double kCollapsedHits = 0.1;  // a fall of this much goes on without a pause
constexpr double kDriftingLines = 3e8;  // the most that they simulate
// Misses that the LLC nearly always answers are too quick to hold sharers together for long.
constexpr double kLooseLlcHits = 0.9, kLooseL2Hits = 0.45;
// This many rounds measure their slots, unless too few are left for them to part.
constexpr double kPacingRounds = 2, kRoundsLeftToPace = 12;
// Shorter rounds differ too much by chance. In longer ones, jitter hides what a turnover gains.
constexpr double kFewestPacedSteps = 10, kMostPacedSteps = 256;
// In a round of fewer steps, turnovers soon take up all the time, and slots part no further.
constexpr double kLastingPaceSteps = 24;

}  // namespace

bool Windows::is_loose(const Window& window) const {
  Window loads = window;
  for (uint32_t row = 0; row < loads.after.size(); ++row) {
    if (is_written(row)) loads.after[row] = loads.before[row];
  }
  return loads.hit_rate(kLlc) > kLooseLlcHits && window.hit_rate(kL2) > kLooseL2Hits;
}

double Windows::l2_fills_per_loop(const Window& window) const {
  const double fetched_bytes =
      window.count(kL2, &LevelCounters::fetches) * (1 << machine_.sector_shift);
  return fetched_bytes / times_.steps_per_slot() * times_.mean_trips() /
         machine_.size_bytes(machine_.l2, machine_.l2s());
}

bool Windows::is_parted_by_jitter(const Window& window) const {
  const double loops_apart = machine_.loop_jitter * unheld_share(machine_) * std::sqrt(rounds_);
  return round_steps_ >= kMostPacedSteps && !survey_.has_late_sharers &&
         loops_apart * l2_fills_per_loop(window) > kJitteredFills;
}

bool Windows::is_fragile(const Window& window) const {
  const bool has_sectors = machine_.sector_shift < machine_.line_shift;
  // Without sectors, the rest of a line that is read in parts hits with no sharing.
  const double used_share = window.length.bytes / window.requests(kL1) / (1 << machine_.line_shift);
  const double shared_hits = 1 - (1 - window.hit_rate(kL2)) / (has_sectors ? 1 : used_share);
  return shared_hits > (has_sectors ? kSharedHits : kSharedHitsWithoutSectors) &&
         l2_fills_per_loop(window) > kFragileLoop;
}

// Sharers that a skip has parted by their jitter might have held each other back.
void Windows::watch_hits(const Window& window) {
  if (!first_hit_rate_) first_hit_rate_ = window.hit_rate(kL2);
  has_lost_hits_ |= *first_hit_rate_ - window.hit_rate(kL2) > kCollapsedHits;
}

std::optional<Window> Windows::measure_rounds(double rounds, Kinds kinds) {
  auto window = measure(rounds * round_steps_, kinds);
  if (window) window->is_steady = window->has_drifted = has_kept(times_.slots().size());
  return window;
}

double Windows::drifting_rounds() const { return std::sqrt(std::max(rounds_ / kFewRounds, 1.0)); }

bool Windows::is_worth_pacing() const {
  return rounds_left() > kRoundsLeftToPace && round_steps_ > kFewestPacedSteps &&
         round_steps_ < kMostPacedSteps;
}

// Loose sharers part only at turnovers, so short windows will show what their paces lead to.
std::optional<Window> Windows::pace_slots(Kinds kinds) {
  sample_lines();
  auto window = measure_rounds(kPacingRounds, kinds);
  if (window) window->has_drifted = false, window->has_paced = true;
  times_.paces().update(round_steps_ > kLastingPaceSteps);
  return window;
}

std::optional<Window> Windows::drift(const Window& first, Kinds kinds) {
  const double affordable_steps = kDriftingLines / first.requests(kL1) * times_.steps_per_slot();
  // A few lines of a tile are evicted later than the first of them all, and would delay a collapse.
  if (survey_.has_late_sharers || round_steps_ >= kMostPacedSteps ||
      affordable_steps < 2 * drifting_rounds() * round_steps_)
    return collapse(first, affordable_steps, kinds);
  sample_lines();
  const auto before = measure_rounds(drifting_rounds(), kinds);
  auto window = before ? measure_rounds(drifting_rounds(), kinds) : std::nullopt;
  if (!window) return window;
  if (before->hit_rate(kL2) - window->hit_rate(kL2) > kSteepFall * drifting_rounds())
    return collapse(first, affordable_steps, kinds);
  follows_drift_ = rounds_left() > kRoundsLeftToFollow;
  times_.paces().update();
  return window;
}

std::optional<Window> Windows::look_after_drift(Kinds kinds) {
  return measure_rounds(kPartingRounds, kinds) ? measure_rounds(drifting_rounds(), kinds)
                                               : std::nullopt;
}

// Simulates whole rounds until the L2's hits stop falling, and returns the last of them. A slow
// fall can pause, so each window is compared with the one before last.
std::optional<Window> Windows::collapse(const Window& first, double affordable_steps, Kinds kinds) {
  double steps = std::min(kDriftingRounds * round_steps_, affordable_steps / 2);
  double last = INFINITY, before_last = INFINITY;
  for (double spent = 2 * steps;; spent += steps) {
    auto window = measure(steps, kinds);
    if (!window) return window;
    const double hit_rate = window->hit_rate(kL2);
    window->is_steady = window->has_drifted = true;
    if (spent > affordable_steps || before_last - hit_rate < kDriftedHits) return window;
    before_last = std::exchange(last, hit_rate);
    if (first.hit_rate(kL2) - hit_rate > kCollapsedHits) {
      before_last = last;
      steps = std::min(steps, round_steps_);
    }
  }
}

}  // namespace numaloc::sim
