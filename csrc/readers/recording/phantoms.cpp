#include "readers/recording/phantoms.hpp"

#include <algorithm>

#include "trace/program_builder.hpp"

namespace numaloc {
namespace {

// How far a phantom lies below its buffer's base, and also the most that a buffer offset reaches.
constexpr Address kDrop = Address{1} << 31;
// Addresses closer than this are one region, and a base this close below a region belongs to it.
constexpr Address kRegionHoleBytes = Address{256} << 20;
// The same for a base known only from whole records, which are weaker evidence.
constexpr Address kTensorHoleBytes = Address{2} << 20;
// A masked lane stays active, so its record has a whole wave's lanes.
constexpr uint32_t kSmallestWaveLanes = 32;

enum class Kind {
  kPlain,
  kLone,   // every lane has the same address
  kSplit,  // one address, and the others within a buffer's reach of that address plus kDrop
};

struct ShapeFacts {
  Kind kind = Kind::kPlain;
  LaneBounds bounds;
  int64_t second_lowest = 0;
  uint32_t lanes = 0, lowest_lanes = 0;
};

template <class Visit>
void for_each_offset(std::span<const Run> shape, Visit&& visit) {
  for (const Run& run : shape) {
    for (int64_t lane = 0; lane < run.count; ++lane) {
      visit(run.offset_bytes + lane * run.stride_bytes);
    }
  }
}

ShapeFacts examine(std::span<const Run> shape) {
  ShapeFacts facts;
  facts.bounds = lane_bounds(shape);
  const int64_t lowest = facts.bounds.lowest, highest = facts.bounds.highest;
  const auto span = static_cast<Address>(highest - lowest);
  if (span != 0 && (span < kDrop || span >= 2 * kDrop)) return facts;
  facts.second_lowest = highest;
  for_each_offset(shape, [&](int64_t offset) {
    ++facts.lanes;
    facts.lowest_lanes += offset == lowest;
    if (offset != lowest) facts.second_lowest = std::min(facts.second_lowest, offset);
  });
  if (span == 0) {
    facts.kind = Kind::kLone;
  } else if (static_cast<Address>(facts.second_lowest - lowest) >= kDrop) {
    facts.kind = Kind::kSplit;
  }
  return facts;
}

Address shifted(Address address, int64_t offset) { return address + static_cast<Address>(offset); }

// Both ends included.
struct Region {
  Address low, high;
  bool certain = true;  // holds a record with several addresses, so it is not all phantom
};

// Sorts, and joins regions that are less than `hole_bytes` apart.
void join(std::vector<Region>& regions, Address hole_bytes) {
  std::ranges::sort(regions, {}, &Region::low);
  size_t kept = 0;
  for (const Region& region : regions) {
    if (kept > 0 && region.low < regions[kept - 1].high + hole_bytes) {
      regions[kept - 1].high = std::max(regions[kept - 1].high, region.high);
      regions[kept - 1].certain |= region.certain;
    } else {
      regions[kept++] = region;
    }
  }
  regions.resize(kept);
}

auto first_reaching(const std::vector<Region>& regions, Address address) {
  return std::ranges::lower_bound(regions, address, {}, &Region::high);
}

template <class T>
void sort_distinct(std::vector<T>& addresses) {
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
}

void note(std::vector<Address>& addresses, Address address) {
  if (addresses.empty() || addresses.back() != address) addresses.push_back(address);
}

// What one site touches, and from that, which of its addresses are phantoms.
struct SiteSurvey {
  void add(const ShapeFacts& shape, Address first_lane) {
    const Address lowest = shifted(first_lane, shape.bounds.lowest);
    const Address start =
        shape.kind == Kind::kSplit ? shifted(first_lane, shape.second_lowest) : lowest;
    note(starts, start);
    if (shape.kind == Kind::kLone) return note(lone, lowest);
    if (shape.kind == Kind::kSplit) {
      note(split_off, lowest);
      splits.emplace_back(lowest, start);
    }
    real.push_back({start, shifted(first_lane, shape.bounds.highest)});
  }

  void judge_split_records() {
    join(real, 1);
    sort_distinct(split_off);
    const size_t candidates = split_off.size();
    std::erase_if(split_off,
                  [&](Address address) { return first_reaching(real, address)->low <= address; });
    // A gather over a huge tensor splits some records by chance, at addresses among its real ones.
    if (2 * split_off.size() <= candidates) return;
    for (const Address address : split_off) {
      const Address base = address + kDrop;
      const Address low = first_reaching(real, base)->low;
      const auto reach = std::ranges::lower_bound(real, base + kDrop, {}, &Region::low);
      const Address spread = std::prev(reach)->high - low;
      (low < base + std::max(kRegionHoleBytes, spread) ? phantoms : doubtful).push_back(address);
    }
  }

  void judge_lone_records() {
    sort_distinct(lone);
    std::vector<Region> regions = std::move(real);
    for (const Address address : lone) regions.push_back({address, address, false});
    for (const Address address : phantoms) regions.push_back({address, address, false});
    join(regions, kRegionHoleBytes);
    std::vector<Address> found;
    for (const Region& region : regions) {
      if (region.certain || !is_phantom(region, regions)) continue;
      found.insert(found.end(), std::ranges::lower_bound(lone, region.low),
                   std::ranges::upper_bound(lone, region.high));
    }
    phantoms.insert(phantoms.end(), found.begin(), found.end());
    sort_distinct(phantoms);
  }

  bool is_phantom(const Region& region, const std::vector<Region>& regions) const {
    const auto known = std::ranges::lower_bound(phantoms, region.low);
    if (known != phantoms.end() && *known <= region.high) return true;
    const Address base = region.low + kDrop;
    const auto tensor = first_reaching(regions, base - kTensorHoleBytes);
    if (tensor == regions.end() || tensor->low <= region.high) return false;
    const Address spread = tensor->high - tensor->low;
    if (spread >= kDrop || tensor->low >= base + std::max(kTensorHoleBytes, spread)) return false;
    // Among scalars, a wide stride or a second tensor could land here too.
    return tensor->certain ||
           (regions.size() == 2 && region.low == region.high && base <= tensor->high);
  }

  // Adds those of its phantoms that chance is unlikely to explain: a record starts near the base,
  // or the address comes back beside other lanes.
  void find_confirmed(std::vector<Address>& confirmed) {
    sort_distinct(starts);
    sort_distinct(splits);
    for (const Address address : phantoms) {
      const auto near = std::ranges::lower_bound(starts, address + kDrop - kTensorHoleBytes);
      const auto beside = std::ranges::upper_bound(splits, address, {}, &Split::first) -
                          std::ranges::lower_bound(splits, address, {}, &Split::first);
      if ((near != starts.end() && *near < address + kDrop + kTensorHoleBytes) ||
          beside + std::ranges::binary_search(lone, address) > 1) {
        confirmed.push_back(address);
      }
    }
  }

  using Split = std::pair<Address, Address>;  // a record's lowest address, and its next
  std::vector<Split> splits;
  std::vector<Address> starts;  // of each record, without the address that it splits off
  Region extent = {UINT64_MAX, 0};
  bool has_candidates = false;
  std::vector<Region> real;
  std::vector<Address> lone, split_off, phantoms, doubtful;
};

// Null if no named operand holds the address.
const NamedRange* operand_at(NamedRanges named, Address address) {
  const auto found = std::ranges::upper_bound(named, address, {}, &NamedRange::second);
  return found != named.end() && found->first <= address ? &*found : nullptr;
}

// Leaves the lanes that `keeps`, and returns whether there are any.
template <class Keeps>
bool trim(Recording& recording, RawAccess& access, Keeps&& keeps) {
  const auto [site, shape] = recording.site_shapes.items[access.site_shape];
  Address lanes[kMaxLanes];
  size_t count = 0;
  for_each_offset(recording.shapes[shape], [&](int64_t offset) {
    if (const Address lane = shifted(access.first_lane, offset); keeps(lane)) lanes[count++] = lane;
  });
  if (count == 0) return false;
  Run runs[kMaxLanes];
  const std::span<const Run> trimmed(runs, cut_into_runs({lanes, count}, runs));
  access.first_lane = lanes[0];
  access.site_shape =
      recording.site_shapes.intern(SiteShape{site, recording.shapes.intern(trimmed)});
  return true;
}

// `keeps` may change the access.
template <class Keeps>
void filter_accesses(Recording& recording, Keeps&& keeps) {
  for (std::vector<RawAccess>& block : recording.blocks) {
    size_t kept = 0;
    for (RawAccess access : block) {
      if (keeps(access)) block[kept++] = access;
    }
    block.resize(kept);
  }
}

}  // namespace

void drop_stray_lanes(Recording& recording, NamedRanges named) {
  if (!recording.has_stray_lanes) return;
  std::vector<LaneBounds> bounds;
  for (const SiteShape& each : recording.site_shapes.items) {
    bounds.push_back(lane_bounds(recording.shapes[each.shape]));
  }
  filter_accesses(recording, [&](RawAccess& access) {
    const auto [lowest, highest] = bounds[access.site_shape];
    if (is_global(shifted(access.first_lane, lowest)) &&
        is_global(shifted(access.first_lane, highest))) {
      return true;
    }
    return trim(recording, access, [&](Address lane) {
      const bool kept = is_global(lane) || operand_at(named, lane);
      if (!kept) ++recording.dropped_lanes[why_dropped(lane)];
      return kept;
    });
  });
}

PhantomDoubts drop_phantom_lanes(Recording& recording, NamedRanges named) {
  std::vector<ShapeFacts> facts;
  std::vector<SiteSurvey> surveys(recording.sites.size());
  for (const auto [site, shape] : recording.site_shapes.items) {
    facts.push_back(examine(recording.shapes[shape]));
    surveys[site].has_candidates |= facts.back().kind != Kind::kPlain;
  }
  const auto survey_of = [&](const RawAccess& access) -> SiteSurvey& {
    return surveys[recording.site_shapes.items[access.site_shape].site];
  };
  const auto is_suspect = [](const SiteSurvey& site) {
    return site.has_candidates && site.extent.high - site.extent.low >= kDrop - kTensorHoleBytes;
  };

  recording.for_each_access([&](const RawAccess& access) {
    SiteSurvey& site = survey_of(access);
    const LaneBounds& bounds = facts[access.site_shape].bounds;
    site.extent.low = std::min(site.extent.low, shifted(access.first_lane, bounds.lowest));
    site.extent.high = std::max(site.extent.high, shifted(access.first_lane, bounds.highest));
  });
  if (std::ranges::none_of(surveys, is_suspect)) return {};

  recording.for_each_access([&](const RawAccess& access) {
    SiteSurvey& site = survey_of(access);
    if (is_suspect(site)) site.add(facts[access.site_shape], access.first_lane);
  });
  // A site that is masked throughout shows no real address, but another may share its buffer.
  std::vector<Address> proven, confirmed;
  for (SiteSurvey& site : surveys) {
    site.judge_split_records();
    proven.insert(proven.end(), site.phantoms.begin(), site.phantoms.end());
    site.judge_lone_records();
    site.find_confirmed(confirmed);
  }
  sort_distinct(proven);
  sort_distinct(confirmed);

  PhantomDoubts doubts;
  filter_accesses(recording, [&](RawAccess& access) {
    const ShapeFacts& shape = facts[access.site_shape];
    if (shape.kind == Kind::kPlain) return true;
    const Address lowest = shifted(access.first_lane, shape.bounds.lowest);
    const auto is_among = [&](const auto& list) {
      return std::ranges::binary_search(list, lowest);
    };
    const SiteSurvey& site = survey_of(access);
    const bool seems_masked = is_among(site.phantoms) || is_among(proven);
    if (!seems_masked && !is_among(site.doubtful)) return true;

    const bool is_confirmed = is_among(confirmed);
    const bool is_wave_like = shape.lowest_lanes > 1 || shape.lanes >= kSmallestWaveLanes;
    const auto* operand = operand_at(named, lowest);
    if (operand || !seems_masked || !(is_confirmed || is_wave_like)) {
      // A tensor that holds the supposed base too is over 2 GB, which no buffer access reaches.
      doubts.kept_records += !operand || operand->second <= lowest + kDrop;
      return true;
    }
    recording.dropped_lanes[kPhantom] += shape.lowest_lanes;
    if (!is_confirmed || !is_wave_like) doubts.dropped_lanes += shape.lowest_lanes;
    return trim(recording, access, [&](Address lane) { return lane != lowest; });
  });
  return doubts;
}

}  // namespace numaloc
