// The sharer sweep: how many workgroups touch each byte.
#pragma once

#include <map>
#include <vector>

#include "footprint/access_map.hpp"

namespace numaloc {

// Bytes by their number of workgroups.
using Histogram = std::map<uint64_t, uint64_t>;

struct Footprint {
  uint64_t least_bytes = 0, most_bytes = 0, workgroups = 0;  // over those that touch any
  Histogram histogram;
};

struct SharerCounts {
  Footprint reads, writes;
  Histogram sharers;
};

SharerCounts count_sharers(const AccessMap& map, Progress& progress);

struct SharedRange {
  Address start, end;
  uint64_t sharers;
};

// The touched bytes, cut wherever the number of sharers changes.
std::vector<SharedRange> shared_ranges(const AccessMap& map, Progress& progress);

}  // namespace numaloc
