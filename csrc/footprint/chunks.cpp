#include "footprint/chunks.hpp"

#include <map>

#include "footprint/segments.hpp"

namespace numaloc {
namespace {

constexpr size_t kMaxChunks = size_t{1} << 27;

// Calls visit(wave, site, shape, address of the first lane) for each record of a workgroup.
template <class Visit>
void for_each_record(const Program& program, uint32_t workgroup, Progress& progress,
                     Visit&& visit) {
  for (const Stream& stream : program.streams(workgroup)) {
    program.for_each_step(stream, [&](const Op& op, uint32_t iteration) {
      if (op.kind != OpKind::kAccess) return;
      const Address address = program.address(op, iteration);
      for (const TileRecord& record : program.tile(op.argument)) {
        visit(stream.first_wave + record.wave, program.site(op), record.shape,
              address + static_cast<Address>(record.offset_bytes));
      }
      progress.advance();
    });
  }
}

std::map<uint32_t, WaveStride> find_wave_strides(const Program& program, uint32_t workgroup,
                                                 Progress& progress) {
  std::map<uint32_t, std::vector<Address>> first_lanes;
  for_each_record(program, workgroup, progress,
                  [&](uint32_t wave, const Site&, uint32_t, Address address) {
                    first_lanes[wave].push_back(address);
                  });
  std::map<uint32_t, WaveStride> waves;
  for (const auto& [wave, addresses] : first_lanes) {
    waves[wave] = {wave, addresses.size(), dominant_stride(addresses, progress)};
  }
  return waves;
}

}  // namespace

WorkgroupChunks find_chunks(const Program& program, uint32_t workgroup, const ChunkRule& rule,
                            Progress& progress) {
  auto waves = find_wave_strides(program, workgroup, progress);
  std::map<int64_t, LaneStride> strides;
  std::map<std::pair<bool, uint64_t>, IntervalCollector> collectors;
  std::vector<Address> lanes;

  const auto cover = [&](const Segment& segment, const Site& site, uint32_t wave, bool is_write) {
    const auto stride = static_cast<uint64_t>(std::abs(segment.stride_bytes));
    const uint64_t travel = stride * (segment.count - 1);
    const Address lowest = segment.base - (segment.stride_bytes < 0 ? travel : 0);
    auto& bytes =
        collectors.try_emplace({is_write, stride}, rule.gap_bytes, progress).first->second;
    if (rule.close_with_stride) {
      const uint64_t closing = waves[wave].intra_lane_stride_bytes;
      bytes.add({lowest, lowest + travel + (closing != 0 ? closing : site.width_bytes)});
    } else if (stride <= site.width_bytes) {
      bytes.add({lowest, lowest + travel + site.width_bytes});
    } else {
      for (Address lane = lowest; lane <= lowest + travel; lane += stride) {
        bytes.add({lane, lane + site.width_bytes});
      }
    }
  };
  for_each_record(program, workgroup, progress,
                  [&](uint32_t wave, const Site& site, uint32_t shape, Address address) {
                    lanes.clear();
                    program.for_each_lane(shape, address, [&](Address at) { lanes.push_back(at); });
                    for_each_segment(lanes, [&](const Segment& segment) {
                      LaneStride& tally = strides[segment.stride_bytes];
                      tally = {segment.stride_bytes, tally.segments + 1,
                               tally.lanes + segment.count};
                      if (reads(site.operation)) cover(segment, site, wave, false);
                      if (writes(site.operation)) cover(segment, site, wave, true);
                    });
                  });

  WorkgroupChunks found;
  for (const auto& [wave, stride] : waves) found.waves.push_back(stride);
  for (const auto& [stride, tally] : strides) found.strides.push_back(tally);
  for (auto& [kind, bytes] : collectors) {
    for (const Interval& chunk : bytes.merged()) {
      found.chunks.push_back({chunk.start, chunk.end, kind.second, workgroup, kind.first});
    }
  }
  return found;
}

std::vector<Chunk> all_chunks(const Program& program, const ChunkRule& rule, Progress& progress) {
  std::vector<Chunk> chunks;
  for (uint32_t workgroup = 0; workgroup < program.num_workgroups(); ++workgroup) {
    const auto found = find_chunks(program, workgroup, rule, progress).chunks;
    chunks.insert(chunks.end(), found.begin(), found.end());
    if (chunks.size() > kMaxChunks) {
      throw LimitError("the dispatch has over 134 million chunks; use a smaller problem");
    }
  }
  return chunks;
}

std::vector<Overlap> overlap_with(const AccessMap& map, uint32_t reference, Progress& progress) {
  // `seen` counts the reference's bytes so far; a class's overlap is its growth while the class is
  // in.
  std::vector<Overlap> by_class(map.classes().size(), Overlap{0, 0});
  size_t reference_class = 0;
  while (reference_class < by_class.size() &&
         !std::ranges::binary_search(map.members(reference_class), reference)) {
    ++reference_class;
  }
  Overlap seen = {0, 0};
  Use reference_use = Use::none();
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        if (access_class == reference_class) reference_use = after;
        Overlap& shared = by_class[access_class];
        shared.read_bytes += (uint64_t{before.reads()} - after.reads()) * seen.read_bytes;
        shared.written_bytes += (uint64_t{before.writes()} - after.writes()) * seen.written_bytes;
      },
      [&](Interval range) {
        if (reference_use.reads()) seen.read_bytes += range.end - range.start;
        if (reference_use.writes()) seen.written_bytes += range.end - range.start;
      });
  std::vector<Overlap> by_workgroup(map.num_workgroups(), Overlap{0, 0});
  for (size_t access_class = 0; access_class < by_class.size(); ++access_class) {
    for (const uint32_t member : map.members(access_class))
      by_workgroup[member] = by_class[access_class];
  }
  return by_workgroup;
}

}  // namespace numaloc
