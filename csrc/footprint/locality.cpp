#include "footprint/locality.hpp"

#include <queue>

namespace numaloc {
namespace {

constexpr size_t kMaxPageCells = size_t{1} << 28;

// During a sweep, how many records of each group cover the current byte.
struct Demand {
  Demand(const AccessMap& map, std::span<const uint32_t> group_of_workgroup, uint32_t num_groups)
      : groups(map, group_of_workgroup, num_groups), records(num_groups) {}

  void update(uint32_t access_class, Use before, Use after) {
    const uint64_t change = uint64_t{after.records()} - before.records();
    for (const auto& share : groups[access_class]) {
      records[share.group] += change * share.members;
      total += change * share.members;
    }
  }

  uint64_t served_by(uint32_t home) const { return home == kEverywhere ? total : records[home]; }

  ClassGroups groups;
  std::vector<uint64_t> records;
  uint64_t total = 0;
};

// Calls visit(page, bytes of the range in it).
template <class Visit>
void for_each_page(Interval range, uint32_t page_shift, Visit&& visit) {
  while (range.start < range.end) {
    const uint64_t page = range.start >> page_shift;
    const Address end = std::min(range.end, (page + 1) << page_shift);
    visit(page, end - range.start);
    range.start = end;
  }
}

void check_page_count(size_t cells) {
  if (cells > kMaxPageCells) throw LimitError("an operand has too many pages; use larger ones");
}

uint64_t local_bytes(const Placement& placement, Interval range, const Demand& demand) {
  uint64_t local = 0;
  while (range.start < range.end) {
    const Region& region = placement.region(range.start);
    Interval part = {range.start, std::min(range.end, placement.end(region))};
    range.start = part.end;
    if (region.rule == Rule::kReplicated) {
      local += demand.total * (part.end - part.start);
      continue;
    }
    const auto add_page = [&](uint64_t page, uint64_t size_bytes) {
      const uint32_t home = placement.home(region, page << region.page_shift);
      local += size_bytes * demand.served_by(home);
    };
    // An aligned round of P pages has one on each partition, whether hashed or not.
    const uint64_t round_bytes = uint64_t{placement.partitions()} << region.page_shift;
    if (region.rule != Rule::kTable && part.end - part.start >= 2 * round_bytes) {
      const uint64_t first = (part.start + round_bytes - 1) / round_bytes;
      const uint64_t last = part.end / round_bytes;
      for_each_page({part.start, first * round_bytes}, region.page_shift, add_page);
      local += ((last - first) << region.page_shift) * demand.total;
      part.start = last * round_bytes;
    }
    for_each_page(part, region.page_shift, add_page);
  }
  return local;
}

// Short ranges come many to a page, so the latest page's home is remembered.
class LocalCounter {
 public:
  explicit LocalCounter(const Placement& placement) : placement_(placement) {}

  // Ranges must ascend.
  uint64_t count(Interval range, const Demand& demand) {
    if (range.start >= page_end_) {
      if (!region_ || range.start >= placement_.end(*region_))
        region_ = &placement_.region(range.start);
      const uint32_t shift = region_->page_shift;
      page_end_ = std::min(((range.start >> shift) + 1) << shift, placement_.end(*region_));
      home_ = placement_.home(*region_, range.start);
    }
    if (range.end > page_end_) return local_bytes(placement_, range, demand);
    return (range.end - range.start) * demand.served_by(home_);
  }

 private:
  const Placement& placement_;
  const Region* region_ = nullptr;
  Address page_end_ = 0;
  uint32_t home_ = 0;
};

template <size_t kPartitions>
LocalBytes sweep_locality(const AccessMap& map, std::span<const uint32_t> partition_of_workgroup,
                          const Placement& placement, Progress& progress) {
  Demand demand(map, partition_of_workgroup, placement.partitions());
  PagePinner<kPartitions> pinner(placement.partitions());
  LocalCounter local(placement);
  LocalBytes bytes;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        demand.update(access_class, before, after);
      },
      [&](Interval range) {
        if (demand.total == 0) return;
        pinner.add(range, demand.records.data());
        bytes.requested += demand.total * (range.end - range.start);
        bytes.local += local.count(range, demand);
      },
      [&](uint32_t access_class) __attribute__((always_inline)) {
        __builtin_prefetch(demand.groups[access_class].data());
      });
  bytes.pinned = pinner.finish();
  return bytes;
}

}  // namespace

LocalBytes measure_locality(const AccessMap& map, std::span<const uint32_t> partition_of_workgroup,
                            const Placement& placement, Progress& progress) {
  const auto sweep = placement.partitions() == 4 ? sweep_locality<4> : sweep_locality<0>;
  return sweep(map, partition_of_workgroup, placement, progress);
}

PageDemand page_demand(const AccessMap& map, std::span<const uint32_t> group_of_workgroup,
                       uint32_t num_groups, uint32_t page_shift, Progress& progress) {
  Demand demand(map, group_of_workgroup, num_groups);
  int64_t writing_classes = 0;
  PageDemand table;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        demand.update(access_class, before, after);
        writing_classes += after.writes() - before.writes();
      },
      [&](Interval range) {
        if (demand.total == 0) return;
        check_page_count((table.pages.size() + ((range.end - range.start) >> page_shift)) *
                         num_groups);
        for_each_page(range, page_shift, [&](uint64_t page, uint64_t size_bytes) {
          if (table.pages.empty() || table.pages.back() != page) {
            table.pages.push_back(page);
            table.written.push_back(false);
            table.requested_bytes.resize(table.pages.size() * num_groups);
          }
          table.written.back() |= writing_classes > 0;
          uint64_t* row = &table.requested_bytes[(table.pages.size() - 1) * num_groups];
          for (uint32_t group = 0; group < num_groups; ++group) {
            row[group] += demand.records[group] * size_bytes;
          }
        });
      });
  return table;
}

std::vector<FirstTouch> first_touches(const AccessMap& map,
                                      std::span<const uint64_t> rank_of_workgroup,
                                      uint32_t page_shift, Progress& progress) {
  if (rank_of_workgroup.size() != map.num_workgroups()) {
    throw InputError("the schedule is for another number of workgroups");
  }
  const auto order = [&](uint64_t workgroup) {
    return std::pair(rank_of_workgroup[workgroup], workgroup);
  };
  std::vector<uint32_t> earliest(map.classes().size());
  for (size_t access_class = 0; access_class < earliest.size(); ++access_class) {
    earliest[access_class] = std::ranges::min(map.members(access_class), {}, order);
  }
  // A class that has left stays queued until it reaches the top.
  const auto later = [&](uint32_t a, uint32_t b) {
    return order(earliest[a]) > order(earliest[b]);
  };
  std::priority_queue<uint32_t, std::vector<uint32_t>, decltype(later)> queue(later);
  std::vector<uint8_t> active(earliest.size()), queued(earliest.size());
  std::vector<FirstTouch> touches;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use, Use after) {
        active[access_class] = after.touches();
        if (active[access_class] && !std::exchange(queued[access_class], true))
          queue.push(access_class);
      },
      [&](Interval range) {
        for (; !queue.empty() && !active[queue.top()]; queue.pop()) queued[queue.top()] = false;
        if (queue.empty()) return;
        const uint64_t workgroup = earliest[queue.top()];
        check_page_count(touches.size() + ((range.end - range.start) >> page_shift));
        for_each_page(range, page_shift, [&](uint64_t page, uint64_t) {
          if (touches.empty() || touches.back().page != page) touches.push_back({page, workgroup});
          if (order(workgroup) < order(touches.back().workgroup))
            touches.back().workgroup = workgroup;
        });
      });
  return touches;
}

}  // namespace numaloc
