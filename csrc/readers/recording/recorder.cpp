#include "readers/recording/recorder.hpp"

#include "support/avx.hpp"
#include "trace/program_builder.hpp"

namespace numaloc {
namespace {

constexpr size_t kMaxBlockRecords = 4096;

// The result is `lanes` itself or lies in `kept`.
std::span<const Address> drop_other_spaces(std::span<const Address> lanes, Address* kept,
                                           Recording& recording) {
  Address differing = 0;
  for (const Address lane : lanes) differing |= lane ^ lanes[0];
  if (differing >> 32 == 0 && !is_stray(lanes[0])) {
    if (is_global(lanes[0])) return lanes;
    recording.dropped_lanes[why_dropped(lanes[0])] += lanes.size();
    return {};
  }
  size_t count = 0;
  for (const Address lane : lanes) {
    if (is_global(lane) || is_stray(lane)) {
      recording.has_stray_lanes |= !is_global(lane);
      kept[count++] = lane;
    } else {
      ++recording.dropped_lanes[why_dropped(lane)];
    }
  }
  return {kept, count};
}

[[gnu::always_inline]] inline bool have_offsets(std::span<const Address> lanes,
                                                const Address* offsets) {
  Address differing = 0;
#pragma GCC unroll 8
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    differing |= (lanes[lane] - lanes[0]) ^ offsets[lane];
  }
  return differing == 0;
}

#if defined(__x86_64__)
NUMALOC_AVX2 bool have_offsets_avx2(std::span<const Address> lanes, const Address* offsets) {
  return have_offsets(lanes, offsets);
}

NUMALOC_AVX512 bool have_offsets_avx512(std::span<const Address> lanes, const Address* offsets) {
  // With its length known, a full wave takes eight steps and no loop.
  return lanes.size() == kMaxLanes ? have_offsets(lanes.first(kMaxLanes), offsets)
                                   : have_offsets(lanes, offsets);
}
#endif

[[gnu::noinline]] uint32_t intern_wave(Recording& recording, const WaveKey& wave) {
  return recording.waves.intern(wave);
}

}  // namespace

bool Recorder::LastShape::fits(std::span<const Address> lanes) const {
  if (lanes.size() != num_lanes) return false;
#if defined(__x86_64__)
  if (has_avx512()) return have_offsets_avx512(lanes, offsets);
  if (has_avx2()) return have_offsets_avx2(lanes, offsets);
#endif
  return have_offsets(lanes, offsets);
}

inline uint32_t Recorder::id_of(const WaveKey& wave, Recording& recording) {
  const auto [x, y, z] = wave.workgroup;
  uint32_t& id =
      recent_waves_[(x * 0x9e3779b1 + y * 0x85ebca77 + z * 0xc2b2ae3d + wave.wave * 0x27d4eb2f) >>
                    (32 - kRecentWaveBits)];
  const std::vector<WaveKey>& known = recording.waves.items;
  if (id >= known.size() || known[id].wave != wave.wave || known[id].workgroup[0] != x ||
      known[id].workgroup[1] != y || known[id].workgroup[2] != z) {
    id = intern_wave(recording, wave);
  }
  return id;
}

void Recorder::LastShape::learn(Recording& into, const SiteKey& key,
                                std::span<const Address> lanes) {
  Run runs[kMaxLanes];
  const std::span<const Run> shape(runs, cut_into_runs(lanes, runs));
  site_shape =
      into.site_shapes.intern(SiteShape{into.sites.intern(key), into.shapes.intern(shape)});
  recording = &into;
  site = key;
  num_lanes = lanes.size();
  bounds = lane_bounds(shape);
  for (size_t lane = 0; lane < lanes.size(); ++lane) offsets[lane] = lanes[lane] - lanes[0];
}

void Recorder::add(Recording& recording, const WaveKey& wave, const SiteKey& site,
                   const Sighting& sighting, std::span<const Address> lanes) {
  recording.waves_per_workgroup = std::max(recording.waves_per_workgroup, wave.wave + 1);
  const uint64_t site_hash = mix(uint64_t{site.line} << 32 | site.column, site.operation);
  LastShape& last = last_shapes_[(site_hash >> 32) % kSlots];
  const auto all_global = [&] {
    return is_global(lanes[0] + static_cast<Address>(last.bounds.lowest)) &&
           is_global(lanes[0] + static_cast<Address>(last.bounds.highest));
  };
  Address first_lane = lanes[0];
  if (last.recording != &recording || last.site != site || (filter_lanes_ && !all_global()) ||
      !last.fits(lanes)) {
    Address kept[kMaxLanes];
    if (filter_lanes_) lanes = drop_other_spaces(lanes, kept, recording);
    if (lanes.empty()) return;
    last.learn(recording, site, lanes);
    first_lane = lanes[0];
  }

  const uint32_t wave_id = id_of(wave, recording);
  const WaveHistory now(sighting, uint64_t{1} << site_hash % 64);
  if (wave_id == recording.histories.size()) {
    recording.histories.push_back(now);
  } else {
    recording.histories[wave_id].append(now);
  }

  auto& blocks = recording.blocks;
  if (blocks.empty() || blocks.back().size() == blocks.back().capacity()) {
    const size_t capacity = blocks.empty() ? 16 : 2 * blocks.back().size();
    blocks.emplace_back().reserve(std::min(capacity, kMaxBlockRecords));
  }
  blocks.back().push_back({first_lane, wave_id, last.site_shape});
}

}  // namespace numaloc
