// Which partitions request each page, and how much of that their own memory serves.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "footprint/access_map.hpp"
#include "footprint/page_pinner.hpp"
#include "placement/placement.hpp"

namespace numaloc {

// Each record counts its distinct bytes once, and repeated records count again.
struct LocalBytes {
  uint64_t requested = 0;
  uint64_t local = 0;
  // What would be local if each page of 2^(kMinPageShift + i) bytes went to its main requester.
  std::array<uint64_t, kPageSizes> pinned = {};
};

LocalBytes measure_locality(const AccessMap& map, std::span<const uint32_t> partition_of_workgroup,
                            const Placement& placement, Progress& progress);

struct PageDemand {
  std::vector<uint64_t> pages;            // touched, ascending
  std::vector<uint64_t> requested_bytes;  // [page, group]
  std::vector<uint8_t> written;
};

PageDemand page_demand(const AccessMap& map, std::span<const uint32_t> group_of_workgroup,
                       uint32_t num_groups, uint32_t page_shift, Progress& progress);

struct FirstTouch {
  uint64_t page;
  uint64_t workgroup;
};

// For each touched page, ascending, the workgroup of least rank that touches it.
std::vector<FirstTouch> first_touches(const AccessMap& map,
                                      std::span<const uint64_t> rank_of_workgroup,
                                      uint32_t page_shift, Progress& progress);

}  // namespace numaloc
