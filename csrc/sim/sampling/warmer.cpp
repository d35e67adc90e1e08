#include "sim/sampling/warmer.hpp"

#include <numeric>

namespace numaloc::sim {
namespace {

constexpr double kLongestWalk = 64;  // times what was last simulated
constexpr double kLargeLlc = 4;      // times the L2s

}  // namespace

// Whether the dispatch will end before it has replaced what the LLC holds.
bool Warmer::ends_soon(const Skip& skip, double missed_bytes_per_step) const {
  const size_t started = std::accumulate(skip.started.begin(), skip.started.end(), size_t{0});
  const double rounds_left =
      static_cast<double>(dispatcher_.unstarted() - started) / skip.strides.size();
  double steps = 0;
  for (const std::vector<Stride>& strides : skip.strides) {
    if (strides.empty()) continue;
    const Stride& last = strides.back();
    steps += last.first.alike() - last.count + rounds_left * (last.first.trips() + 1);
  }
  return steps * missed_bytes_per_step < 2 * machine_.llc_bytes();
}

void Warmer::warm(const Skip& skip, const Window& window, const Mark& settling, bool looks_again) {
  const double missed_bytes =
      window.count(kLlc, &LevelCounters::misses) * (1 << machine_.line_shift);
  // Later dispatches find what the last skips leave, an observer measures distances to it, and
  // the rate of write-backs needs some stores between two flushes.
  const bool needs_old_lines =
      (!is_last_dispatch_ && ends_soon(skip, missed_bytes / window.steps)) || options_.observer ||
      !extrapolation_.has_clean_start();
  const bool llc_hits = window.hit_rate(kLlc) > kNotableHits;
  // Where the LLC needed only the newest tiles, it is emptied and the walk ends with those.
  const bool is_replaced =
      missed_bytes * skip.ticks / window.length.ticks > 2 * machine_.llc_bytes();
  const bool walks_far =
      looks_again || skip.enters_last_round ||
      (llc_walked_bytes_ == 0 ? llc_hits
                              : needs_old_lines || !is_replaced || std::isinf(llc_walked_bytes_));
  const WarmingLimits limits = {
      .walked_bytes = kLongestWalk * (settling.bytes + window.length.bytes),
      .l2_hits = window.hit_rate(kL2) > kNotableHits,
      .llc_hits = llc_hits,
      .missed_share = missed_bytes / std::max(window.length.bytes, 1.0),
      .llc_walked_bytes = walks_far ? INFINITY : llc_walked_bytes_,
      .needs_old_lines = needs_old_lines};
  const bool looks = warmed_bytes_ != 0 || limits.l2_hits || limits.llc_walked_bytes > 0;
  const Warming warming = looks ? plan_warming(program_, machine_, options_.unified,
                                               dispatcher_.slots(), skip, limits, sizes_)
                                : Warming();
  std::vector<Row>& rows = memory_.counters().rows;
  const std::vector<Row> before = rows;
  if (walks_far ? warming.replaces_llc : llc_walked_bytes_ != 0) {
    memory_.flush_llc();
    extrapolation_.end_flush(rows);
  }
  warmed_bytes_ = replay(warming);
  if (walks_far && machine_.llc) llc_walked_bytes_ = warming.llc_walked_bytes;
  extrapolation_.end_warming(before, rows);
}

// Loads that are only for the LLC pass the L2 by, so it is cleaned when they would have evicted
// what was stored. Otherwise the LLC would get those lines last, and keep them too long. That
// sends them on in clumps, which would show in a window if the LLC were not much larger.
double Warmer::replay(const Warming& warming) {
  const double l2_bytes = machine_.size_bytes(machine_.l2, machine_.l2s());
  const bool may_pass_l2 = machine_.llc_bytes() > kLargeLlc * l2_bytes;
  double bytes = 0, cleans_at = INFINITY;
  for (const Replay& each : warming.replays) {
    if (bytes > cleans_at) memory_.clean_l2s(), cleans_at = INFINITY;
    const bool past_l2 = each.past_l2 && may_pass_l2;
    if (past_l2 && writes(program_.site(*each.op).operation))
      cleans_at = std::min(cleans_at, bytes + l2_bytes);
    const WorkgroupSlot& slot = dispatcher_.slots()[each.slot];
    memory_.warm(memory_.requester(slot.die, slot.cu), *each.op, each.address, past_l2);
    bytes += each.bytes;
  }
  return bytes;
}

}  // namespace numaloc::sim
