#include "footprint/conflicts.hpp"

#include "footprint/ranges.hpp"

namespace numaloc {

std::optional<Address> first_conflict(const AccessMap& map, bool only_foreign, Progress& progress) {
  std::optional<Address> first;
  int64_t readers = 0, writers = 0, sharers = 0;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        const auto members = std::ssize(map.members(access_class));
        readers += (after.reads() - before.reads()) * members;
        writers += (after.writes() - before.writes()) * members;
        sharers += (after.touches() - before.touches()) * members;
      },
      [&](Interval range) {
        if (first || readers == 0 || writers == 0) return;
        if (sharers > (only_foreign ? writers : 1)) first = range.start;
      });
  return first;
}

std::vector<Toucher> touchers_of(const Program& program, Address byte, Progress& progress) {
  std::vector<Toucher> found;
  std::vector<uint32_t> latest_by_site(program.columns().sites.size(), UINT32_MAX);
  Coverage coverage(program, progress);
  for_each_access(program, progress, [&](uint32_t workgroup, const Op& op, uint32_t trips) {
    uint32_t& latest = latest_by_site[op.site];
    const auto [low, high] = program.bounds(op, trips);
    if (latest == workgroup || byte < low || byte >= high) return;
    coverage.for_each_interval(op, trips, [&](Interval bytes, uint64_t) {
      if (bytes.start <= byte && byte < bytes.end) latest = workgroup;
    });
    if (latest == workgroup) found.push_back({workgroup, op.site});
  });
  return found;
}

GroupCounts count_groups(const AccessMap& map, std::span<const uint32_t> group_of_workgroup,
                         uint32_t num_groups, Progress& progress) {
  const ClassGroups groups_of_class(map, group_of_workgroup, num_groups);
  std::vector<uint32_t> classes_in_group(num_groups);
  std::vector<uint64_t> read_only(num_groups + 1), written(num_groups + 1);
  int64_t groups = 0, writing_classes = 0;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        writing_classes += after.writes() - before.writes();
        if (before.touches() == after.touches()) return;
        for (const auto& share : groups_of_class[access_class]) {
          uint32_t& classes = classes_in_group[share.group];
          groups += after.touches() ? classes++ == 0 : -(--classes == 0);
        }
      },
      [&](Interval range) {
        (writing_classes ? written : read_only)[groups] += range.end - range.start;
      });
  return {to_histogram(read_only), to_histogram(written)};
}

}  // namespace numaloc
