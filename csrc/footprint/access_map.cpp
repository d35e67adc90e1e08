#include "footprint/access_map.hpp"

#include "support/huge_pages.hpp"
#include "support/radix_sort.hpp"

namespace numaloc {

void AccessMap::add_class(std::span<const uint32_t> workgroups, std::span<const Step> profile,
                          Address shift, Interval within) {
  const auto id = static_cast<uint32_t>(classes_.size());
  AccessClass access_class;
  for (size_t at = 0; at + 1 < profile.size(); ++at) {
    const Use use = profile[at].use;
    const Address start = std::max(profile[at].address + shift, within.start);
    const Address end = std::min(profile[at + 1].address + shift, within.end);
    if (!use.touches() || start >= end) continue;
    if (access_class.touched_bytes == 0) {
      access_class.bounds.start = start;
    } else if (access_class.bounds.end == start) {
      events_.pop_back();
    }
    events_.push_back({start, id, use});
    events_.push_back({end, id, Use::none()});
    access_class.bounds.end = end;
    access_class.touched_bytes += end - start;
    if (use.reads()) access_class.read_bytes += end - start;
    if (use.writes()) access_class.written_bytes += end - start;
  }
  if (access_class.touched_bytes == 0) return;
  classes_.push_back(access_class);
  members_.insert(members_.end(), workgroups.begin(), workgroups.end());
  member_starts_.push_back(static_cast<uint32_t>(members_.size()));
}

void AccessMap::reserve_events(size_t events) { reserve_table(events_, events); }

void AccessMap::reserve_classes(size_t classes, size_t members) {
  reserve_table(classes_, classes);
  member_starts_.reserve(classes + 1);
  members_.reserve(members);
}

void AccessMap::check_groups(std::span<const uint32_t> group_of_workgroup,
                             uint32_t num_groups) const {
  if (group_of_workgroup.size() != num_workgroups_) {
    throw InputError("the schedule is for another number of workgroups");
  }
  for (const uint32_t member : members_) {
    if (group_of_workgroup[member] >= num_groups) {
      throw InputError("the schedule names a die that the machine lacks");
    }
  }
}

void AccessMap::finish(Progress& progress) {
  radix_sort(std::span(events_), [](const Event& event) { return event.address; }, progress);
}

AccessMap AccessMap::moved(Address shift) const {
  AccessMap copy = *this;
  for (Event& event : copy.events_) event.address += shift;
  for (AccessClass& access_class : copy.classes_)
    access_class.bounds = {access_class.bounds.start + shift, access_class.bounds.end + shift};
  return copy;
}

ClassGroups::ClassGroups(const AccessMap& map, std::span<const uint32_t> group_of_workgroup,
                         uint32_t num_groups) {
  map.check_groups(group_of_workgroup, num_groups);
  starts_.reserve(map.classes().size() + 1);
  shares_.reserve(map.classes().size());
  std::vector<uint32_t> counts(num_groups);
  for (size_t access_class = 0; access_class < map.classes().size(); ++access_class) {
    for (const uint32_t member : map.members(access_class)) {
      const uint32_t group = group_of_workgroup[member];
      if (counts[group]++ == 0) shares_.push_back({group, 0});
    }
    for (size_t at = starts_.back(); at < shares_.size(); ++at) {
      shares_[at].members = std::exchange(counts[shares_[at].group], 0);
    }
    starts_.push_back(static_cast<uint32_t>(shares_.size()));
  }
}

}  // namespace numaloc
