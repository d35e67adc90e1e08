#include "sim/sampling/warmer.hpp"

#include <numeric>

namespace numaloc::sim {
namespace {

constexpr double kLongestWalk = 64;  // times what was last simulated

}  // namespace

void Warmer::warm(const Skip& skip, const Window& window, const Mark& settling, bool looks_again) {
  const size_t started = std::accumulate(skip.started.begin(), skip.started.end(), size_t{0});
  // Later dispatches find what the last skips leave, an observer measures distances to it, and
  // the rate of write-backs needs some stores between two flushes.
  const bool needs_old_lines =
      started == dispatcher_.unstarted() || options_.observer || !extrapolation_.has_clean_start();
  const bool llc_hits = window.hit_rate(kLlc) > kNotableHits;
  const WarmingLimits limits = {
      .walked_bytes = kLongestWalk * (settling.bytes + window.length.bytes),
      .l2_hits = window.hit_rate(kL2) > kNotableHits,
      .llc_hits = llc_hits,
      .missed_share = window.count(kLlc, &LevelCounters::misses) * (1 << machine_.line_shift) /
                      std::max(window.length.bytes, 1.0),
      .looks_past_l2 = has_filled_llc_ || llc_hits || looks_again,
      .needs_old_lines = needs_old_lines};
  const bool looks = warmed_bytes_ != 0 || limits.l2_hits || limits.looks_past_l2;
  const Warming warming = looks ? plan_warming(program_, machine_, options_.unified,
                                               dispatcher_.slots(), skip, limits, sizes_)
                                : Warming();
  std::vector<Row>& rows = memory_.counters().rows;
  const std::vector<Row> before = rows;
  if (warming.replaces_llc) {
    memory_.flush_llc();
    extrapolation_.end_flush(rows);
  }
  warmed_bytes_ = replay(warming), has_filled_llc_ = warming.fills_llc;
  extrapolation_.end_warming(before, rows);
}

// Loads that are only for the LLC pass the L2 by, so it is cleaned when they would have evicted
// what was stored. Otherwise the LLC would get those lines last, and keep them too long.
double Warmer::replay(const Warming& warming) {
  const double l2_bytes = machine_.size_bytes(machine_.l2, machine_.l2s());
  double bytes = 0, cleans_at = INFINITY;
  for (const Replay& each : warming.replays) {
    if (bytes > cleans_at) memory_.clean_l2s(), cleans_at = INFINITY;
    if (each.past_l2 && writes(program_.site(*each.op).operation))
      cleans_at = std::min(cleans_at, bytes + l2_bytes);
    const WorkgroupSlot& slot = dispatcher_.slots()[each.slot];
    memory_.warm(memory_.requester(slot.die, slot.cu), *each.op, each.address, each.past_l2);
    bytes += each.bytes;
  }
  return bytes;
}

}  // namespace numaloc::sim
