// Subgroups: the distinct sets of two or more workgroups that are all the sharers of some bytes.
#pragma once

#include <span>
#include <vector>

#include "footprint/access_map.hpp"

namespace numaloc {

struct Subgroup {
  uint64_t size_bytes;
  Address first_byte;
  uint64_t work;  // summed over its workgroups
  uint32_t workgroups;
  uint16_t axes;  // bit 0, 1 or 2 is set if its workgroups differ in x, y or z
  uint16_t partitions;
};

struct ScheduledProgram {
  const Program& program;
  std::span<const uint64_t> work;
  std::span<const uint32_t> partition_of_workgroup;
};

// Heaviest first, then by first byte. Linear in the map's events, however large the sets are.
std::vector<Subgroup> find_subgroups(const AccessMap& map, const ScheduledProgram& scheduled,
                                     Progress& progress);

struct SubgroupTotals {
  uint64_t size_bytes = 0;
  uint64_t split_bytes = 0;           // whose sharers are in several partitions
  uint64_t oversized_bytes = 0;       // split, with more than `max_work`
  uint32_t axes = 0, partitions = 1;  // those of most bytes
};

SubgroupTotals total_subgroups(std::span<const Subgroup> subgroups, double max_work);

// The workgroups, ascending, of as many leading subgroups as `max_members` in all allows.
std::vector<std::vector<uint32_t>> list_members(const AccessMap& map,
                                                std::span<const Subgroup> subgroups,
                                                size_t max_members, Progress& progress);

}  // namespace numaloc
