#include "footprint/ranges.hpp"

#include "footprint/profile.hpp"

namespace numaloc {

std::vector<std::vector<Interval>> site_ranges(const Program& program, uint64_t hole_bytes,
                                               Progress& progress) {
  std::vector<IntervalCollector> collectors(program.columns().sites.size(),
                                            IntervalCollector(hole_bytes - 1, progress));
  Coverage coverage(program, progress);
  for_each_access(program, progress, [&](uint32_t, const Op& op, uint32_t trips) {
    IntervalCollector& collector = collectors[op.site];
    const auto [low, high] = program.bounds(op, trips);
    const auto takes_small_steps = [&] {
      const auto [first_low, first_high] = program.bounds(op, 1);
      return op.table == kNoTable && first_high - first_low <= hole_bytes &&
             op.step_bytes < static_cast<int64_t>(hole_bytes) &&
             op.step_bytes > -static_cast<int64_t>(hole_bytes);
    };
    if (high - low <= hole_bytes || takes_small_steps()) {
      collector.add({low, high});
    } else {
      coverage.for_each_interval(op, trips,
                                 [&](Interval bytes, uint64_t) { collector.add(bytes); });
    }
  });
  std::vector<std::vector<Interval>> ranges;
  for (IntervalCollector& collector : collectors) ranges.push_back(collector.merged());
  return ranges;
}

std::vector<Interval> touched_bounds(const Program& program, std::span<const Interval> regions,
                                     Progress& progress) {
  std::vector<Interval> bounds(regions.size(), Interval{0, 0});
  const auto touch = [&](size_t region, Interval part) {
    Interval& known = bounds[region];
    known = {known.end == 0 ? part.start : std::min(known.start, part.start),
             std::max(known.end, part.end)};
  };
  Coverage coverage(program, progress);
  for_each_access(program, progress, [&](uint32_t, const Op& op, uint32_t trips) {
    const auto [low, high] = program.bounds(op, trips);
    const auto first = std::ranges::upper_bound(regions, low, {}, &Interval::end);
    if (first != regions.end() && first->start <= low && high <= first->end) {
      touch(static_cast<size_t>(first - regions.begin()), {low, high});
    } else {
      coverage.for_each_interval(
          op, trips, [&](Interval bytes, uint64_t) { for_each_overlap(regions, bytes, touch); });
    }
  });
  return bounds;
}

}  // namespace numaloc
