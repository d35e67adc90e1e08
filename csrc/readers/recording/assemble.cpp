#include "readers/recording/assemble.hpp"

#include <bit>
#include <memory>
#include <numeric>
#include <set>
#include <utility>

#include "readers/recording/phantoms.hpp"
#include "trace/program_builder.hpp"

namespace numaloc {
namespace {

constexpr uint32_t kWidestVectorBytes = 16;
constexpr uint32_t kWidestBroadcastBytes = 4;
constexpr uint32_t kLast16BitIndex = UINT16_MAX;
constexpr uint32_t kUnused = UINT32_MAX;

// An axis has wrapped if it reaches the last index and then index 0 starts again.
std::optional<uint32_t> find_wrapped_axis(Recording& recording, bool any_restarted) {
  const std::vector<WaveKey>& waves = recording.waves.items;
  for (uint32_t axis = 0; axis < 3; ++axis) {
    uint32_t highest = 0;
    for (const WaveKey& wave : waves) highest = std::max(highest, wave.workgroup[axis]);
    if (highest != kLast16BitIndex) continue;
    bool wrapped = any_restarted;
    std::set<Grid> next_after_last;
    recording.for_each_access([&](const RawAccess& access) {
      Grid workgroup = waves[access.wave].workgroup;
      if (workgroup[axis] == 0) wrapped |= next_after_last.contains(workgroup);
      if (std::exchange(workgroup[axis], 0) == kLast16BitIndex) next_after_last.insert(workgroup);
    });
    if (wrapped) return axis;
  }
  return std::nullopt;
}

// The accesses by wave, each wave's in the order of the log.
struct ByWave {
  struct Access {
    Address first_lane;
    uint32_t site_shape;
  };

  ByWave(Recording& recording, Progress& progress)
      : starts(recording.waves.size() + 2), address_bits(recording.site_shapes.size()) {
    recording.for_each_access([&](const RawAccess& access) { ++starts[access.wave + 2]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    accesses = std::make_unique_for_overwrite<Access[]>(starts.back());
    for (std::vector<RawAccess>& block : recording.blocks) {
      for (const RawAccess& access : std::exchange(block, {})) {
        accesses[starts[access.wave + 1]++] = {access.first_lane, access.site_shape};
        address_bits[access.site_shape] |= access.first_lane | kAddressLimit;
      }
      progress.advance();
    }
  }

  std::span<const Access> of(uint32_t wave) const {
    return {accesses.get() + starts[wave], accesses.get() + starts[wave + 1]};
  }

  std::vector<size_t> starts;
  std::unique_ptr<Access[]> accesses;
  // By site shape, the OR of its first lanes' addresses. 0 only where no access is left.
  std::vector<Address> address_bits;
};

// Adds the sites and tiles that are in use, and returns each site shape's op, less its address.
// Every gap between lanes is a multiple of the alignment common to a site's addresses, so that
// alignment alone bounds the width.
std::vector<Op> add_sites_and_tiles(const Recording& recording,
                                    const std::vector<Address>& address_bits,
                                    ProgramBuilder& builder) {
  struct Evidence {
    uint32_t id = kUnused;
    Address first_lane_bits = 0, offset_bits = 0;
  };
  std::vector<Evidence> by_site(recording.sites.size());
  std::vector<Op> ops(address_bits.size());
  for (size_t at = 0; at < ops.size(); ++at) {
    if (address_bits[at] == 0) continue;
    const auto [site, shape] = recording.site_shapes.items[at];
    const SiteKey& key = recording.sites.items[site];
    Evidence& evidence = by_site[site];
    if (evidence.id == kUnused) {
      evidence.id = builder.add_site({key.line, key.column, key.width_bytes,
                                      static_cast<Operation>(key.operation), key.width_bytes == 0});
    }
    evidence.first_lane_bits |= address_bits[at];
    for (const Run& run : recording.shapes[shape]) {
      evidence.offset_bits |= static_cast<Address>(run.offset_bytes | run.stride_bytes);
    }
    ops[at].site = evidence.id;
    ops[at].argument = builder.add_record_tile(builder.add_shape(recording.shapes[shape]));
  }
  for (const auto [id, first_lane_bits, offset_bits] : by_site) {
    if (id == kUnused || !builder.sites()[id].width_inferred) continue;
    const Address widest = offset_bits == 0 ? kWidestBroadcastBytes : kWidestVectorBytes;
    builder.sites()[id].width_bytes = 1u
                                      << std::countr_zero(first_lane_bits | offset_bits | widest);
  }
  return ops;
}

}  // namespace

Assembly assemble(Recording recording, const AssemblyOptions& options, Progress& progress) {
  Assembly assembly;
  if (options.filter_lanes) {
    drop_stray_lanes(recording, options.named);
    assembly.doubts = drop_phantom_lanes(recording, options.named);
  }
  assembly.dropped_lanes = recording.dropped_lanes;
  assembly.waves_per_workgroup = recording.waves_per_workgroup;
  assembly.waves = recording.histories.size();
  assembly.restarted_waves =
      static_cast<uint64_t>(std::ranges::count_if(recording.histories, &WaveHistory::restarted));
  assembly.wrapped_axis = find_wrapped_axis(recording, assembly.restarted_waves > 0);

  const ByWave by_wave(recording, progress);
  if (by_wave.starts.back() == 0) return assembly;
  ProgramBuilder builder;
  const std::vector<Op> blanks = add_sites_and_tiles(recording, by_wave.address_bits, builder);
  recording.shapes = {};
  // GPUs that cannot tell the die log 0 throughout.
  const bool dies_known = std::ranges::any_of(
      recording.histories, [](const WaveHistory& wave) { return wave.first.die != 0; });
  for (uint32_t id = 0; id < recording.waves.size(); ++id) {
    const auto [workgroup, wave] = recording.waves.items[id];
    builder.stream(workgroup, wave, 1,
                   dies_known ? recording.histories[id].first.die : kUnknownDie);
  }
  const auto supply = [&](uint32_t wave, std::vector<Op>& ops) {
    ops.reserve(by_wave.of(wave).size());
    for (const auto [first_lane, site_shape] : by_wave.of(wave)) {
      ops.emplace_back(blanks[site_shape]).address = first_lane;
    }
    progress.advance();
  };
  assembly.program = std::move(builder).finish({.grid = options.grid, .assume_waits = true},
                                               by_wave.starts.back(), supply);
  return assembly;
}

}  // namespace numaloc
