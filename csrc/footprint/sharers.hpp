// The sharer sweep: how many workgroups touch each byte.
#pragma once

#include <map>
#include <vector>

#include "footprint/access_map.hpp"

namespace numaloc {

// Bytes by their number of workgroups.
using Histogram = std::map<uint64_t, uint64_t>;

// Leaves out the count 0, and the counts with no bytes.
Histogram to_histogram(const std::vector<uint64_t>& bytes_by_count);

struct Footprint {
  uint64_t least_bytes = 0, most_bytes = 0, workgroups = 0;  // over those that touch any
  Histogram histogram;
};

struct SharerCounts {
  Footprint reads, writes;
  Histogram sharers;
};

SharerCounts count_sharers(const AccessMap& map, Progress& progress);

struct WorkgroupBytes {
  uint64_t read_bytes, written_bytes, touched_bytes;
  Address start, end;
};

std::vector<WorkgroupBytes> bytes_by_workgroup(const AccessMap& map);

// Reads and writes of a dispatch's operands together, without their histograms.
std::array<Footprint, 2> joint_footprints(
    std::span<const std::span<const WorkgroupBytes>> operands);

struct SharedRange {
  Address start, end;
  uint64_t sharers;
};

// The touched bytes, cut wherever the number of sharers changes.
std::vector<SharedRange> shared_ranges(const AccessMap& map, Progress& progress);

}  // namespace numaloc
