#include "readers/recording/recording.hpp"

namespace numaloc {
namespace {

// The ids that `later`'s sequences have once they are added to `table`.
template <class T>
std::vector<uint32_t> intern_all(Interner<T>& table, const Interner<T>& later) {
  std::vector<uint32_t> ids(later.size());
  for (uint32_t id = 0; id < ids.size(); ++id) ids[id] = table.intern(later[id]);
  return ids;
}

}  // namespace

DropReason why_dropped(Address address) {
  // A flat pointer into LDS or scratch is a 32-bit offset from an aperture that the driver fixes.
  constexpr Address kLdsAperture = Address{1} << 48, kScratchAperture = Address{1} << 49;
  switch (address >> 32) {
    case 0:
      return kBelow4Gb;
    case kLdsAperture >> 32:
      return kLds;
    case kScratchAperture >> 32:
      return kScratch;
    default:
      return kOutside;
  }
}

bool is_stray(Address address) {
  if (is_global(address) || address >> 56 != 0) return false;
  return why_dropped(address) == kBelow4Gb || why_dropped(address) == kOutside;
}

void Recording::append(Recording&& later) {
  const auto site_ids = intern_all(sites, later.sites);
  const auto shape_ids = intern_all(shapes, later.shapes);
  const auto wave_ids = intern_all(waves, later.waves);
  std::vector<uint32_t> site_shape_ids;
  for (const auto [site, shape] : later.site_shapes.items) {
    site_shape_ids.push_back(site_shapes.intern(SiteShape{site_ids[site], shape_ids[shape]}));
  }
  for (size_t wave = 0; wave < wave_ids.size(); ++wave) {
    if (wave_ids[wave] == histories.size()) {
      histories.push_back(later.histories[wave]);
    } else {
      histories[wave_ids[wave]].append(later.histories[wave]);
    }
  }
  later.for_each_access([&](RawAccess& access) {
    access.wave = wave_ids[access.wave];
    access.site_shape = site_shape_ids[access.site_shape];
  });
  for (std::vector<RawAccess>& block : later.blocks) blocks.push_back(std::move(block));
  for (size_t reason = 0; reason < kNumDropReasons; ++reason) {
    dropped_lanes[reason] += later.dropped_lanes[reason];
  }
  waves_per_workgroup = std::max(waves_per_workgroup, later.waves_per_workgroup);
  has_stray_lanes |= later.has_stray_lanes;
}

LaneBounds lane_bounds(std::span<const Run> shape) {
  LaneBounds bounds;
  for (const Run& run : shape) {
    const int64_t last = run.offset_bytes + int64_t{run.stride_bytes} * (run.count - 1);
    bounds = {std::min({bounds.lowest, run.offset_bytes, last}),
              std::max({bounds.highest, run.offset_bytes, last})};
  }
  return bounds;
}

}  // namespace numaloc
