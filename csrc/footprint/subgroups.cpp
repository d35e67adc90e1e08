#include "footprint/subgroups.hpp"

#include <bit>
#include <functional>
#include <map>
#include <numeric>

#include "placement/placement.hpp"
#include "support/huge_pages.hpp"
#include "support/interner.hpp"
#include "support/radix_sort.hpp"

namespace numaloc {
namespace {

// The distinct sets of sharers, in the order of their first bytes.
struct SharedBytes {
  std::vector<Address> first_bytes;
  std::vector<uint64_t> sizes_bytes;
};

// Where classes start, or where they end, for a sweep that asks in ascending order.
class ClassBounds {
 public:
  ClassBounds(const AccessMap& map, Address Interval::* side, Progress& progress) {
    reserve_table(addresses_, map.classes().size() + 1);
    for (const AccessMap::AccessClass& access_class : map.classes())
      addresses_.push_back(access_class.bounds.*side);
    radix_sort(std::span(addresses_), std::identity{}, progress);
    addresses_.push_back(UINT64_MAX);
  }

  bool contains(Address address) {
    while (addresses_[next_] < address) ++next_;
    return addresses_[next_] == address;
  }

 private:
  std::vector<Address> addresses_;
  size_t next_ = 0;
};

// A set is known by its size and a 64-bit hash of its classes, and never by a list of them.
SharedBytes find_shared_bytes(const AccessMap& map, Progress& progress) {
  using SetKey = std::array<uint64_t, 2>;
  struct Sighting {
    SetKey set;
    Interval range;
    bool may_recur;
  };
  SharedBytes found;
  Interner<SetKey> known;
  std::vector<uint32_t> id_of_known;
  // Look-ups wait in a batch for their prefetches, since a gather's table outgrows the caches.
  std::array<Sighting, 32> batch;
  size_t waiting = 0;
  const auto look_up = [&] {
    for (const auto& [set, range, may_recur] : std::span(batch).first(std::exchange(waiting, 0))) {
      auto id = static_cast<uint32_t>(found.first_bytes.size());
      if (may_recur) {
        const uint32_t entry = known.intern(set);
        if (entry == id_of_known.size()) id_of_known.push_back(id);
        id = id_of_known[entry];
      }
      if (id == found.first_bytes.size()) {
        found.first_bytes.push_back(range.start);
        found.sizes_bytes.push_back(0);
      }
      found.sizes_bytes[id] += range.end - range.start;
    }
  };
  ClassBounds starts(map, &Interval::start, progress), ends(map, &Interval::end, progress);
  uint64_t identity = 0, workgroups = 0;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        const uint64_t sign = uint64_t{after.touches()} - before.touches();
        identity += sign * scatter(access_class);
        workgroups += sign * map.members(access_class).size();
      },
      [&](Interval range) {
        if (workgroups < 2) return;
        // A set cannot occur before one of its classes starts, or after one ends. So a sliding
        // window's sets need no table.
        const bool may_recur = !starts.contains(range.start) || !ends.contains(range.end);
        batch[waiting] = {{identity, workgroups}, range, may_recur};
        if (may_recur) known.prefetch(batch[waiting].set);
        if (++waiting == batch.size()) look_up();
      });
  look_up();
  return found;
}

// Each size's place in a stable sort, largest first. Few sizes are distinct, so they are counted.
std::vector<uint32_t> ranks_by_size(std::span<const uint64_t> sizes_bytes) {
  std::map<uint64_t, uint32_t, std::greater<>> next_rank;
  for (const uint64_t size_bytes : sizes_bytes) ++next_rank[size_bytes];
  uint32_t heavier = 0;
  for (auto& [size_bytes, count] : next_rank) heavier += std::exchange(count, heavier);
  std::vector<uint32_t> ranks;
  ranks.reserve(sizes_bytes.size());
  for (const uint64_t size_bytes : sizes_bytes) ranks.push_back(next_rank[size_bytes]++);
  return ranks;
}

struct ClassSummary {
  uint64_t work = 0;
  uint64_t partitions = 0;  // a bit for each
  Grid place;               // of its first member
  uint32_t axes = 0;
};
static_assert(kMaxPartitions <= 64);

std::vector<ClassSummary> summarise_classes(const AccessMap& map,
                                            const ScheduledProgram& scheduled) {
  map.check_groups(scheduled.partition_of_workgroup, kMaxPartitions);
  const auto place_of = [&](uint32_t workgroup) {
    const Stream& stream = scheduled.program.streams(workgroup).front();
    return Grid{stream.x, stream.y, stream.z};
  };
  std::vector<ClassSummary> classes;
  reserve_table(classes, map.classes().size());
  for (size_t index = 0; index < map.classes().size(); ++index) {
    ClassSummary access_class = {.place = place_of(map.members(index).front())};
    for (const uint32_t member : map.members(index)) {
      access_class.work += scheduled.work[member];
      access_class.partitions |= uint64_t{1} << scheduled.partition_of_workgroup[member];
      const Grid place = place_of(member);
      for (int axis = 0; axis < 3; ++axis)
        access_class.axes |= (place[axis] != access_class.place[axis]) << axis;
    }
    classes.push_back(access_class);
  }
  return classes;
}

// What a set of classes sums to, so that one joins or leaves in constant time.
class SetSums {
 public:
  void change(const ClassSummary& access_class, size_t members, bool joins) {
    const uint64_t sign = joins ? 1 : UINT64_MAX;
    classes_ += sign;
    workgroups_ += sign * members;
    work_ += sign * access_class.work;
    for (int axis = 0; axis < 3; ++axis) {
      const uint64_t place = access_class.place[axis];
      axes_[axis].places += sign * place;
      axes_[axis].squares += joins ? Wide{place * place} : -Wide{place * place};
      axes_[axis].classes_along += sign * (access_class.axes >> axis & 1);
    }
    for (uint64_t left = access_class.partitions; left != 0; left &= left - 1) {
      uint64_t& classes = classes_in_partition_[std::countr_zero(left)];
      partitions_ += (classes + sign != 0) - (classes != 0);
      classes += sign;
    }
  }

  Subgroup subgroup(uint64_t size_bytes, Address first_byte) const {
    int axes = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const auto& [squares, places, classes_along] = axes_[axis];
      // Places are all equal exactly if their variance is 0.
      axes |= (classes_along != 0 || classes_ * squares != Wide{places} * places) << axis;
    }
    return {size_bytes,
            first_byte,
            work_,
            static_cast<uint32_t>(workgroups_),
            static_cast<uint16_t>(axes),
            static_cast<uint16_t>(partitions_)};
  }

 private:
  using Wide = unsigned __int128;
  struct AxisSums {
    Wide squares = 0;
    uint64_t places = 0, classes_along = 0;
  };

  uint64_t classes_ = 0, workgroups_ = 0, work_ = 0;
  std::array<AxisSums, 3> axes_ = {};
  std::array<uint64_t, kMaxPartitions> classes_in_partition_ = {};
  int partitions_ = 0;
};

}  // namespace

std::vector<Subgroup> find_subgroups(const AccessMap& map, const ScheduledProgram& scheduled,
                                     Progress& progress) {
  const SharedBytes shared = find_shared_bytes(map, progress);
  const std::vector<uint32_t> ranks = ranks_by_size(shared.sizes_bytes);
  const std::vector<ClassSummary> classes = summarise_classes(map, scheduled);
  std::vector<Subgroup> subgroups;
  reserve_table(subgroups, ranks.size());
  subgroups.resize(ranks.size());
  SetSums set;
  map.stop_at(
      shared.first_bytes, progress,
      [&](uint32_t access_class, bool joins) {
        set.change(classes[access_class], map.members(access_class).size(), joins);
      },
      [&](size_t id) {
        subgroups[ranks[id]] = set.subgroup(shared.sizes_bytes[id], shared.first_bytes[id]);
      },
      [&](uint32_t access_class) { __builtin_prefetch(&classes[access_class]); });
  return subgroups;
}

SubgroupTotals total_subgroups(std::span<const Subgroup> subgroups, double max_work) {
  SubgroupTotals totals;
  std::array<uint64_t, 8> by_axes = {};
  std::array<uint64_t, kMaxPartitions + 1> by_partitions = {};
  for (const Subgroup& each : subgroups) {
    totals.size_bytes += each.size_bytes;
    by_axes.at(each.axes) += each.size_bytes;
    by_partitions.at(each.partitions) += each.size_bytes;
    if (each.partitions == 1) continue;
    totals.split_bytes += each.size_bytes;
    if (static_cast<double>(each.work) > max_work) totals.oversized_bytes += each.size_bytes;
  }
  const auto heaviest = [](const auto& bytes) {
    return static_cast<uint32_t>(std::ranges::max_element(bytes) - bytes.begin());
  };
  totals.axes = heaviest(by_axes);
  totals.partitions = heaviest(by_partitions);
  return totals;
}

std::vector<std::vector<uint32_t>> list_members(const AccessMap& map,
                                                std::span<const Subgroup> subgroups,
                                                size_t max_members, Progress& progress) {
  std::vector<Address> bytes;
  for (size_t members = 0; const Subgroup& each : subgroups) {
    if ((members += each.workgroups) > max_members) break;
    bytes.push_back(each.first_byte);
  }
  std::vector<size_t> order(bytes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return bytes[index]; });
  std::vector<Address> ascending;
  for (const size_t index : order) ascending.push_back(bytes[index]);
  std::vector<std::vector<uint32_t>> lists(bytes.size());
  ActiveClasses active(map);
  map.stop_at(
      ascending, progress,
      [&](uint32_t access_class, bool joins) { active.update(access_class, !joins, joins); },
      [&](size_t stop) {
        std::vector<uint32_t>& list = lists[order[stop]];
        list.reserve(subgroups[order[stop]].workgroups);
        for (const uint32_t access_class : active.classes()) {
          list.insert(list.end(), map.members(access_class).begin(),
                      map.members(access_class).end());
        }
        std::ranges::sort(list);
      });
  return lists;
}

}  // namespace numaloc
