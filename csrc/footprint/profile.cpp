#include "footprint/profile.hpp"

#include "support/radix_sort.hpp"

namespace numaloc {
namespace {

constexpr size_t kMaxEdges = size_t{1} << 27;
// Added to a tile's offsets, which may be negative, so that they sort as addresses.
constexpr Address kTileOrigin = 4 * kAddressLimit;

}  // namespace

void ProfileBuilder::add(Interval bytes, uint64_t records, Operation operation) {
  const auto kind = static_cast<int64_t>(operation);
  const auto change = 4 * static_cast<int64_t>(records);
  if (!edges_.empty() && edges_.back().address == bytes.start &&
      edges_.back().change == kind - change) {
    edges_.back().address = bytes.end;
    return;
  }
  if (edges_.size() >= compact_at_) compact();
  edges_.push_back({bytes.start, kind + change});
  edges_.push_back({bytes.end, kind - change});
}

void ProfileBuilder::add(std::span<const Step> profile, Address shift, Operation operation) {
  if (edges_.size() >= compact_at_) compact();
  int64_t before = 0;
  for (const Step& step : profile) {
    const int64_t records = step.use.records();
    const int64_t change = 4 * (records - std::exchange(before, records));
    edges_.push_back({step.address + shift, change + static_cast<int64_t>(operation)});
  }
}

// Sorts the edges and sums those that share an address and an operation.
void ProfileBuilder::compact() {
  const auto key = [](const Edge& edge) { return edge.address; };
  radix_sort(std::span(edges_), key, progress_);
  size_t kept = 0;
  for (size_t at = 0; at < edges_.size();) {
    const Address address = edges_[at].address;
    int64_t changes[4] = {};
    for (; at < edges_.size() && edges_[at].address == address; ++at) {
      changes[edges_[at].change & 3] += edges_[at].change & ~int64_t{3};
    }
    for (int64_t kind = 1; kind < 4; ++kind) {
      if (changes[kind] != 0) edges_[kept++] = {address, changes[kind] + kind};
    }
  }
  edges_.resize(kept);
  if (kept > kMaxEdges) {
    throw LimitError("a workgroup touches over 67 million separate ranges; use a smaller problem");
  }
  compact_at_ = std::max(compact_at_, 2 * kept);
}

std::span<const Step> ProfileBuilder::finish() {
  compact();
  steps_.clear();
  int64_t records[4] = {};
  for (size_t at = 0; at < edges_.size(); ++at) {
    const Edge& edge = edges_[at];
    records[edge.change & 3] += edge.change >> 2;
    if (at + 1 < edges_.size() && edges_[at + 1].address == edge.address) continue;
    const uint32_t operations = (records[1] ? 1 : 0) | (records[2] ? 2 : 0) | (records[3] ? 3 : 0);
    const auto all = static_cast<uint64_t>(records[1] + records[2] + records[3]);
    steps_.push_back({edge.address, Use(all, operations)});
  }
  edges_.clear();
  return steps_;
}

const std::vector<Coverage::Piece>& Coverage::pieces(const Op& access) {
  const uint32_t width = program_.site(access).width_bytes;
  CachedTile& cached = cache_[(access.argument + 31 * width) % kCachedTiles];
  if (cached.tile == access.argument && cached.width_bytes == width) return cached.pieces;

  for (const TileRecord& record : program_.tile(access.argument)) {
    lanes_.clear();
    for (const Run& run : program_.shape(record.shape)) {
      const int64_t travel = int64_t{run.stride_bytes} * (run.count - 1);
      const Address lowest =
          kTileOrigin + static_cast<Address>(record.offset_bytes + run.offset_bytes +
                                             std::min<int64_t>(travel, 0));
      const auto stride = static_cast<uint64_t>(std::abs(int64_t{run.stride_bytes}));
      if (stride <= width) {
        lanes_.push_back({lowest, lowest + stride * (run.count - 1) + width});
        continue;
      }
      for (uint64_t lane = 0; lane < run.count; ++lane) {
        lanes_.push_back({lowest + lane * stride, lowest + lane * stride + width});
      }
    }
    merge(lanes_, 0, progress_);
    for (const Interval& bytes : lanes_) profile_.add(bytes, 1, Operation::kRead);
  }

  cached.tile = access.argument;
  cached.width_bytes = width;
  cached.pieces.clear();
  const auto steps = profile_.finish();
  for (size_t at = 0; at + 1 < steps.size(); ++at) {
    if (!steps[at].use.touches()) continue;
    cached.pieces.push_back({static_cast<int64_t>(steps[at].address - kTileOrigin),
                             steps[at + 1].address - steps[at].address, steps[at].use.records()});
  }
  return cached.pieces;
}

}  // namespace numaloc
