#include "footprint/kernels.hpp"

#include <numeric>
#include <string>

#include "footprint/segments.hpp"
#include "support/huge_pages.hpp"
#include "support/interner.hpp"
#include "support/radix_sort.hpp"

namespace numaloc {
namespace {

void check(IntervalColumns intervals) {
  if (intervals.starts.size() != intervals.ends.size()) {
    throw InputError("starts and ends differ in length");
  }
  const auto fault = std::ranges::mismatch(intervals.starts, intervals.ends, std::less_equal());
  if (fault.in1 != intervals.starts.end()) {
    throw InputError("interval " + std::to_string(fault.in1 - intervals.starts.begin()) +
                     " ends before it starts");
  }
}

void check_merged(IntervalColumns intervals) {
  check(intervals);
  if (intervals.starts.empty()) return;
  const auto later_starts = intervals.starts.subspan(1);
  if (std::ranges::mismatch(later_starts, intervals.ends, std::greater_equal()).in1 !=
      later_starts.end()) {
    throw InputError("the intervals are not sorted and disjoint; pass them through merge first");
  }
}

}  // namespace

SegmentColumns segment_records(std::span<const Address> addresses,
                               std::span<const int64_t> offsets) {
  if (offsets.empty() || offsets.front() != 0 || !std::ranges::is_sorted(offsets) ||
      static_cast<size_t>(offsets.back()) != addresses.size()) {
    throw InputError(
        "offsets must rise from 0 to the number of addresses, with one entry more "
        "than there are records");
  }
  // Room for a segment per eight lanes; pages that stay unused cost nothing.
  SegmentColumns columns;
  const size_t expected = offsets.size() + addresses.size() / 8;
  const auto reserve = [&](auto&... column) { (reserve_table(column, expected), ...); };
  reserve(columns.record, columns.base, columns.stride_bytes, columns.count);
  // The host's own prefetcher stops at each page.
  constexpr size_t kAheadLanes = 512, kLanesPerLine = 8;
  size_t fetched = 0;
  for (size_t record = 0; record + 1 < offsets.size(); ++record) {
    const auto first = static_cast<size_t>(offsets[record]);
    const auto lanes = addresses.subspan(first, static_cast<size_t>(offsets[record + 1]) - first);
    const size_t wanted = std::min(first + kAheadLanes, addresses.size());
    for (fetched = std::max(fetched, first); fetched < wanted; fetched += kLanesPerLine) {
      __builtin_prefetch(&addresses[fetched]);
    }
    for_each_segment(lanes, [&](const Segment& segment) {
      columns.record.push_back(static_cast<int64_t>(record));
      columns.base.push_back(segment.base);
      columns.stride_bytes.push_back(segment.stride_bytes);
      columns.count.push_back(static_cast<int64_t>(segment.count));
    });
  }
  return columns;
}

std::array<std::vector<Address>, 2> merge_columns(IntervalColumns intervals, uint64_t gap_bytes) {
  check(intervals);
  // Neighbours in a trace often touch, and joining those first leaves less to sort.
  std::vector<Interval> merged;
  merged.reserve(intervals.starts.size());
  for (size_t at = 0; at < intervals.starts.size(); ++at) {
    const Interval next = {intervals.starts[at], intervals.ends[at]};
    if (!merged.empty() && merged.back().end == next.start) {
      merged.back().end = next.end;
    } else {
      merged.push_back(next);
    }
  }
  Progress unwatched;
  merge(merged, gap_bytes, unwatched);
  std::array<std::vector<Address>, 2> columns;
  columns[0].resize(merged.size());
  columns[1].resize(merged.size());
  std::ranges::transform(merged, columns[0].begin(), &Interval::start);
  std::ranges::transform(merged, columns[1].begin(), &Interval::end);
  return columns;
}

uint64_t overlap_bytes(IntervalColumns a, IntervalColumns b) {
  check_merged(a);
  check_merged(b);
  uint64_t shared = 0;
  for (size_t i = 0, j = 0; i < a.starts.size() && j < b.starts.size();) {
    const Address a_end = a.ends[i], b_end = b.ends[j];
    const Address start = std::max(a.starts[i], b.starts[j]);
    shared += std::max(start, std::min(a_end, b_end)) - start;
    // Whichever ends first can meet nothing more. Sums, since a branch here is unpredictable.
    i += a_end <= b_end;
    j += b_end <= a_end;
  }
  return shared;
}

AccessMap map_columns(IntervalColumns intervals, std::span<const uint32_t> owners,
                      std::span<const bool> is_write, size_t num_owners, Interval within,
                      Progress& progress) {
  check(intervals);
  if (owners.size() != intervals.starts.size() || is_write.size() != owners.size()) {
    throw InputError("there must be one workgroup for each interval");
  }
  if (!owners.empty() && std::ranges::max(owners) >= num_owners) {
    throw InputError("an interval names an unknown workgroup");
  }
  std::vector<size_t> order;
  if (!std::ranges::is_sorted(owners)) {
    order.resize(owners.size());
    std::iota(order.begin(), order.end(), 0);
    radix_sort(std::span(order), [&](size_t row) { return uint64_t{owners[row]}; }, progress);
  }
  const auto row_at = [&](size_t at) { return order.empty() ? at : order[at]; };

  // Owners with the same intervals are one class.
  struct Row {
    Address start, end;
    uint64_t is_write;
  };
  Interner<Row> footprints;
  std::vector<Row> footprint;
  std::vector<std::pair<uint32_t, uint32_t>> members;  // footprint and owner
  for (size_t at = 0; at < owners.size(); ++at) {
    const size_t row = row_at(at);
    if (intervals.starts[row] < intervals.ends[row]) {
      footprint.push_back({intervals.starts[row], intervals.ends[row], is_write[row]});
    }
    if (at + 1 < owners.size() && owners[row_at(at + 1)] == owners[row]) continue;
    members.emplace_back(footprints.intern(std::span<const Row>(footprint)), owners[row]);
    footprint.clear();
    progress.advance();
  }
  std::ranges::sort(members);

  AccessMap map(num_owners);
  map.reserve_events(2 * footprints.items.size());
  ProfileBuilder profile(progress);
  std::vector<uint32_t> alike;
  for (size_t at = 0; at < members.size(); ++at) {
    alike.push_back(members[at].second);
    if (at + 1 < members.size() && members[at + 1].first == members[at].first) continue;
    for (const Row& row : footprints[members[at].first]) {
      profile.add({row.start, row.end}, 1, row.is_write ? Operation::kWrite : Operation::kRead);
    }
    map.add_class(alike, profile.finish(), 0, within);
    alike.clear();
  }
  map.finish(progress);
  return map;
}

}  // namespace numaloc
