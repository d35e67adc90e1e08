// Where the workgroups of one dispatch meet: one reads what another writes, or several dies share.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "footprint/sharers.hpp"

namespace numaloc {

// The first byte that one workgroup reads and another writes. With `only_foreign`, a workgroup
// that also writes the byte does not count as its reader.
std::optional<Address> first_conflict(const AccessMap& map, bool only_foreign, Progress& progress);

struct Toucher {
  uint32_t workgroup, site;
};

// Who touches one byte, and where in the code. Ascending by workgroup.
std::vector<Toucher> touchers_of(const Program& program, Address byte, Progress& progress);

// Bytes by the number of groups of workgroups, such as dies, that touch them.
struct GroupCounts {
  Histogram read_only, written;
};

GroupCounts count_groups(const AccessMap& map, std::span<const uint32_t> group_of_workgroup,
                         uint32_t num_groups, Progress& progress);

}  // namespace numaloc
