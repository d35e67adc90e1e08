// One dispatch as a log gives it: records in arrival order, 16 bytes each, before anything has been
// inferred. Recordings of successive pieces of a log add up to that of the whole, id for id.
#pragma once

#include <array>
#include <vector>

#include "support/interner.hpp"
#include "trace/program.hpp"

namespace numaloc {

struct SiteKey {
  uint32_t line, column;
  uint32_t operation;    // an Operation
  uint32_t width_bytes;  // 0 to infer it
  bool operator==(const SiteKey&) const = default;
};

struct WaveKey {
  Grid workgroup;
  uint32_t wave;
};

// A lane shape as one site uses it. There are few, so inference works on these and not on lanes.
struct SiteShape {
  uint32_t site, shape;
};

struct RawAccess {
  Address first_lane;
  uint32_t wave, site_shape;
};

// When and where a record was made. A source that knows neither leaves the defaults.
struct Sighting {
  uint64_t timestamp = 0;
  uint32_t die = kUnknownDie;
  uint32_t compute_unit = 0;
};

// Enough of a wave's past to tell that it ran twice. Sets of sites are 64 bits, by hash.
struct WaveHistory {
  WaveHistory() = default;
  WaveHistory(const Sighting& sighting, uint64_t site_bit)
      : first(sighting), last(sighting), first_site(site_bit), last_site(site_bit) {}

  void append(const WaveHistory& later) {
    constexpr uint64_t kStallCycles = uint64_t{1} << 19;
    if (later.first.timestamp < last.timestamp || later.first.die != last.die ||
        later.first.compute_unit != last.compute_unit) {
      sites_after_breaks |= later.first_site;
    } else if (later.first.timestamp - last.timestamp >= kStallCycles) {
      sites_before_stalls |= last_site;
      sites_after_stalls |= later.first_site;
    }
    sites_after_breaks |= later.sites_after_breaks;
    sites_before_stalls |= later.sites_before_stalls;
    sites_after_stalls |= later.sites_after_stalls;
    last = later.last;
    last_site = later.last_site;
  }

  // A wave also stalls, at any site, while the tracer's buffer is full. So stalls count only if
  // every one leads from the wave's end to its start.
  bool restarted() const {
    return (sites_after_breaks & first_site) ||
           (first_site != last_site && sites_before_stalls == last_site &&
            sites_after_stalls == first_site);
  }

  Sighting first, last;
  uint64_t first_site = 0, last_site = 0;
  uint64_t sites_after_breaks = 0;  // where it moved, or its clock went back
  uint64_t sites_before_stalls = 0, sites_after_stalls = 0;
};

enum DropReason { kLds, kScratch, kBelow4Gb, kOutside, kPhantom, kNumDropReasons };
using DroppedLanes = std::array<uint64_t, kNumDropReasons>;

// The bounds of all address spaces are multiples of 2^32.
constexpr bool is_global(Address address) { return address >> 32 != 0 && address >> 47 == 0; }
// For an address that is not global.
DropReason why_dropped(Address address);
// Not global by its address, but neither LDS nor scratch. Such a lane is recorded, and is dropped
// only when it is known that no named operand holds it.
bool is_stray(Address address);

struct Recording {
  void append(Recording&& later);

  template <class Visit>
  void for_each_access(Visit&& visit) {
    for (std::vector<RawAccess>& block : blocks) {
      for (RawAccess& access : block) visit(access);
    }
  }

  Interner<SiteKey> sites;
  Interner<Run> shapes;
  Interner<SiteShape> site_shapes;
  Interner<WaveKey> waves;
  std::vector<WaveHistory> histories;  // by wave
  // In blocks, so that appending a recording moves its records instead of copying them.
  std::vector<std::vector<RawAccess>> blocks;
  DroppedLanes dropped_lanes = {};
  uint32_t waves_per_workgroup = 0;  // counts waves with nothing but dropped lanes too
  bool has_stray_lanes = false;      // see is_stray
};

// Bounds the lane addresses of a shape, both ends included, relative to its first lane.
struct LaneBounds {
  int64_t lowest = 0, highest = 0;
};
LaneBounds lane_bounds(std::span<const Run> shape);

}  // namespace numaloc
