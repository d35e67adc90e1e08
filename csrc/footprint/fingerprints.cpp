// Ids of sites and tiles follow the order of a log's records, so only their contents are hashed.
#include <bit>

#include "footprint/patterns.hpp"
#include "support/hash.hpp"

namespace numaloc {
namespace {

class Hasher {
 public:
  template <class... Integers>
  void add(Integers... values) {
    (add_word(static_cast<uint64_t>(values)), ...);
  }
  void add(const Fingerprint& other) { add(other.first, other.second); }
  Fingerprint finish() const { return state_; }

 private:
  void add_word(uint64_t word) {
    state_ = {mix(state_.first, word), mix(state_.second + std::rotl(word, 32), state_.first)};
  }

  Fingerprint state_ = {0, 0};
};

Fingerprint of_workgroups(const Program& program) {
  Hasher hash;
  const auto [x, y, z] = program.columns().grid;
  hash.add(x, y, z, program.num_workgroups());
  for (size_t at = 0; at < program.num_workgroups(); ++at) {
    hash.add(program.workgroup_ids()[at], program.records_by_workgroup()[at]);
  }
  return hash.finish();
}

std::vector<Fingerprint> of_tiles(const Program& program, Progress& progress) {
  std::vector<Fingerprint> shapes(program.columns().shape_starts.size() - 1);
  for (uint32_t shape = 0; shape < shapes.size(); ++shape) {
    Hasher hash;
    for (const Run& run : program.shape(shape)) {
      hash.add(run.offset_bytes, run.stride_bytes, run.count);
    }
    shapes[shape] = hash.finish();
    if (shape % 4096 == 0) progress.advance();
  }
  std::vector<Fingerprint> tiles(program.columns().tile_starts.size() - 1);
  for (uint32_t tile = 0; tile < tiles.size(); ++tile) {
    Hasher hash;
    for (const TileRecord& record : program.tile(tile)) {
      hash.add(record.offset_bytes);
      hash.add(shapes[record.shape]);
    }
    tiles[tile] = hash.finish();
  }
  return tiles;
}

}  // namespace

std::vector<Fingerprint> AccessPatterns::fingerprints(Progress& progress) const {
  const Fingerprint workgroups = of_workgroups(program_);
  const std::vector<Fingerprint> tiles = of_tiles(program_, progress);
  std::vector<Fingerprint> found;
  for (const Patterns& known : operands_) {
    Hasher hash;
    hash.add(workgroups);
    hash.add(known.bytes.end - known.bytes.start, known.parts.size(), known.patterns.size());
    for (uint32_t part = 0; part < known.parts.size(); ++part) {
      const Site& site = program_.site(known.parts[part][0].op);
      hash.add(site.operation, site.width_bytes, known.parts[part].size());
      for (const auto& [op, trips] : known.parts[part]) {
        hash.add(tiles[op.argument]);
        hash.add(op.address, op.step_bytes, trips, op.table == kNoTable);
        for (uint64_t trip = 0; op.table != kNoTable && trip < trips; ++trip) {
          hash.add(program_.columns().tables[op.table + trip]);
        }
      }
      progress.advance();
    }
    for (uint32_t pattern = 0; pattern < known.patterns.size(); ++pattern) {
      hash.add(known.patterns[pattern].size());
      for (const PlacedPart& each : known.patterns[pattern]) hash.add(each.origin, each.part);
    }
    for (const Member& each : known.members) {
      hash.add(each.origin - known.bytes.start, each.pattern, each.workgroup);
    }
    found.push_back(hash.finish());
  }
  return found;
}

}  // namespace numaloc
