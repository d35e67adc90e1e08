// An LRU cache of tiles, which may differ in size.
//
// It keeps no list. Uses are grouped into epochs of a small share of its size, each tile knows the
// epoch of its last use, and the oldest epochs leave whole. So a use touches one line of the host.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "support/prefetch.hpp"

namespace numaloc::sim {

class TileLru {
 public:
  // The last time that a tile was brought in, in cycles. Only recent ones matter, so it may wrap.
  struct Fetch {
    uint32_t at = 0;
    float latency = 0;
  };
  struct Found {
    Fetch& fetch;  // until the next touch()
    bool is_hit;
  };

  TileLru(double size_bytes, double mean_tile_bytes)
      : room_bytes_(static_cast<int64_t>(size_bytes)),
        epoch_bytes_(room_bytes_ / kEpochsPerSize + 1),
        buckets_(std::bit_ceil(static_cast<size_t>(kBucketsPerTile * size_bytes / mean_tile_bytes) +
                               1)) {}

  // Makes a tile the newest. `hash` stands for it, and is well mixed.
  Found touch(uint64_t hash, uint32_t bytes) {
    Bucket& bucket = buckets_[bucket_of(hash)];
    const auto tag = static_cast<uint32_t>(hash);
    // Its own way, or else the oldest, with no branch for the host to mispredict.
    uint64_t least = UINT64_MAX;
    for (uint32_t way = 0; way < kWays; ++way) {
      const uint64_t rank = (bucket.epochs[way] + uint64_t{1}) * (bucket.tags[way] != tag);
      least = std::min(least, rank * kWays + way);
    }
    const uint32_t way = least % kWays, epoch = std::exchange(bucket.epochs[way], newest_);
    const bool is_hit = (std::exchange(bucket.tags[way], tag) == tag) & (epoch >= oldest_);
    held_bytes(epoch) -= is_hit * bytes;
    room_bytes_ -= !is_hit * bytes;
    if ((held_bytes(newest_) += bytes) >= epoch_bytes_) ++newest_;
    while ((room_bytes_ < 0 && oldest_ != newest_) || newest_ - oldest_ == kMostEpochs)
      room_bytes_ += std::exchange(held_bytes(oldest_++), 0);
    return {bucket.fetches[way], is_hit};
  }
  void prefetch(uint64_t hash) const { prefetch_bytes(&buckets_[bucket_of(hash)], 1); }

 private:
  static constexpr uint32_t kWays = 4, kEpochsPerSize = 64, kMostEpochs = 1 << 14;
  static constexpr double kBucketsPerTile = 1.5;  // a bucket that overflows forgets a tile early

  struct alignas(64) Bucket {
    std::array<uint32_t, kWays> tags, epochs;
    std::array<Fetch, kWays> fetches;
  };

  size_t bucket_of(uint64_t hash) const { return hash >> 32 & (buckets_.size() - 1); }
  int64_t& held_bytes(uint32_t epoch) { return held_bytes_[epoch % kMostEpochs]; }

  int64_t room_bytes_, epoch_bytes_;
  uint32_t oldest_ = 1, newest_ = 1;
  std::vector<Bucket> buckets_;
  std::vector<int64_t> held_bytes_ = std::vector<int64_t>(kMostEpochs);
};

}  // namespace numaloc::sim
