#include "footprint/sharers.hpp"

namespace numaloc {
namespace {

// The workgroups that a change of use adds to a count, modulo 2^64.
uint64_t joined(const AccessMap& map, uint32_t access_class, bool before, bool after) {
  return (uint64_t{after} - uint64_t{before}) * map.members(access_class).size();
}

void include(Footprint& footprint, uint64_t size_bytes, size_t workgroups) {
  if (size_bytes == 0) return;
  if (footprint.workgroups == 0) footprint.least_bytes = size_bytes;
  footprint.least_bytes = std::min(footprint.least_bytes, size_bytes);
  footprint.most_bytes = std::max(footprint.most_bytes, size_bytes);
  footprint.workgroups += workgroups;
}

Footprint footprint_of(const AccessMap& map, uint64_t AccessMap::AccessClass::* direction,
                       const std::vector<uint64_t>& bytes_by_count) {
  Footprint footprint = {0, 0, 0, to_histogram(bytes_by_count)};
  for (size_t access_class = 0; access_class < map.classes().size(); ++access_class) {
    include(footprint, map.classes()[access_class].*direction, map.members(access_class).size());
  }
  return footprint;
}

}  // namespace

Histogram to_histogram(const std::vector<uint64_t>& bytes_by_count) {
  Histogram histogram;
  for (size_t count = 1; count < bytes_by_count.size(); ++count) {
    if (bytes_by_count[count] != 0)
      histogram.emplace_hint(histogram.end(), count, bytes_by_count[count]);
  }
  return histogram;
}

SharerCounts count_sharers(const AccessMap& map, Progress& progress) {
  std::vector<uint64_t> read(map.num_workgroups() + 1), written(read.size()), touched(read.size());
  uint64_t readers = 0, writers = 0, sharers = 0;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        readers += joined(map, access_class, before.reads(), after.reads());
        writers += joined(map, access_class, before.writes(), after.writes());
        sharers += joined(map, access_class, before.touches(), after.touches());
      },
      [&](Interval range) {
        read[readers] += range.end - range.start;
        written[writers] += range.end - range.start;
        touched[sharers] += range.end - range.start;
      });
  return {footprint_of(map, &AccessMap::AccessClass::read_bytes, read),
          footprint_of(map, &AccessMap::AccessClass::written_bytes, written),
          to_histogram(touched)};
}

std::vector<WorkgroupBytes> bytes_by_workgroup(const AccessMap& map) {
  std::vector<WorkgroupBytes> rows(map.num_workgroups());
  for (size_t index = 0; index < map.classes().size(); ++index) {
    const AccessMap::AccessClass& access_class = map.classes()[index];
    for (const uint32_t member : map.members(index)) {
      rows[member] = {access_class.read_bytes, access_class.written_bytes,
                      access_class.touched_bytes, access_class.bounds.start,
                      access_class.bounds.end};
    }
  }
  return rows;
}

std::array<Footprint, 2> joint_footprints(
    std::span<const std::span<const WorkgroupBytes>> operands) {
  size_t workgroups = operands.empty() ? 0 : SIZE_MAX;
  for (const auto& rows : operands) workgroups = std::min(workgroups, rows.size());
  Footprint reads, writes;
  for (size_t workgroup = 0; workgroup < workgroups; ++workgroup) {
    uint64_t read_bytes = 0, written_bytes = 0;
    for (const auto& rows : operands) {
      read_bytes += rows[workgroup].read_bytes;
      written_bytes += rows[workgroup].written_bytes;
    }
    include(reads, read_bytes, 1);
    include(writes, written_bytes, 1);
  }
  return {reads, writes};
}

std::vector<SharedRange> shared_ranges(const AccessMap& map, Progress& progress) {
  std::vector<SharedRange> ranges;
  uint64_t sharers = 0;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        sharers += joined(map, access_class, before.touches(), after.touches());
      },
      [&](Interval range) {
        if (sharers == 0) return;
        if (!ranges.empty() && ranges.back().end == range.start &&
            ranges.back().sharers == sharers) {
          ranges.back().end = range.end;
        } else {
          ranges.push_back({range.start, range.end, sharers});
        }
      });
  return ranges;
}

}  // namespace numaloc
