#include "footprint/sharers.hpp"

namespace numaloc {
namespace {

// The workgroups that a change of use adds to a count, modulo 2^64.
uint64_t joined(const AccessMap& map, uint32_t team, bool before, bool after) {
  return (uint64_t{after} - uint64_t{before}) * map.members(team).size();
}

Histogram to_histogram(const std::vector<uint64_t>& bytes_by_count) {
  Histogram histogram;
  for (size_t count = 1; count < bytes_by_count.size(); ++count) {
    if (bytes_by_count[count] != 0)
      histogram.emplace_hint(histogram.end(), count, bytes_by_count[count]);
  }
  return histogram;
}

void include(Footprint& footprint, uint64_t size_bytes, size_t workgroups) {
  if (size_bytes == 0) return;
  if (footprint.workgroups == 0) footprint.least_bytes = size_bytes;
  footprint.least_bytes = std::min(footprint.least_bytes, size_bytes);
  footprint.most_bytes = std::max(footprint.most_bytes, size_bytes);
  footprint.workgroups += workgroups;
}

Footprint footprint_of(const AccessMap& map, uint64_t AccessMap::Team::* direction,
                       const std::vector<uint64_t>& bytes_by_count) {
  Footprint footprint = {0, 0, 0, to_histogram(bytes_by_count)};
  for (size_t team = 0; team < map.teams().size(); ++team) {
    include(footprint, map.teams()[team].*direction, map.members(team).size());
  }
  return footprint;
}

}  // namespace

SharerCounts count_sharers(const AccessMap& map, Progress& progress) {
  std::vector<uint64_t> read(map.num_workgroups() + 1), written(read.size()), touched(read.size());
  uint64_t readers = 0, writers = 0, sharers = 0;
  map.sweep(
      progress,
      [&](uint32_t team, Use before, Use after) {
        readers += joined(map, team, before.reads(), after.reads());
        writers += joined(map, team, before.writes(), after.writes());
        sharers += joined(map, team, before.touches(), after.touches());
      },
      [&](Interval range) {
        read[readers] += range.end - range.start;
        written[writers] += range.end - range.start;
        touched[sharers] += range.end - range.start;
      });
  return {footprint_of(map, &AccessMap::Team::read_bytes, read),
          footprint_of(map, &AccessMap::Team::written_bytes, written), to_histogram(touched)};
}

std::vector<WorkgroupBytes> bytes_by_workgroup(const AccessMap& map) {
  std::vector<WorkgroupBytes> rows(map.num_workgroups());
  for (size_t index = 0; index < map.teams().size(); ++index) {
    const AccessMap::Team& team = map.teams()[index];
    for (const uint32_t member : map.members(index)) {
      rows[member] = {team.read_bytes, team.written_bytes, team.touched_bytes, team.bounds.start,
                      team.bounds.end};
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
      [&](uint32_t team, Use before, Use after) {
        sharers += joined(map, team, before.touches(), after.touches());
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
