// A fully associative LRU cache of tiles, which may differ in size.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace numaloc::sim {

class TileLru {
 public:
  // The last time that a tile was brought in.
  struct Fetch {
    double at = 0, latency = 0;
  };
  struct Found {
    Fetch& fetch;  // until the next touch()
    bool is_hit;
  };

  explicit TileLru(uint64_t size_bytes)
      : room_bytes_(static_cast<int64_t>(size_bytes)),
        buckets_(std::bit_ceil(size_bytes / kBytesPerBucket + 1)) {}

  // Makes a tile the newest. `hash` stands for it, and is well mixed.
  Found touch(uint64_t hash, uint32_t bytes) {
    uint32_t at = *link_to(hash);
    const bool is_hit = at != kEnds;
    is_hit ? unlink(at) : void(at = add(hash, bytes));
    Entry &entry = entries_[at], &ends = entries_[kEnds];
    entry.older = ends.older, entry.newer = kEnds;
    ends.older = entries_[entry.older].newer = at;
    return {entry.fetch, is_hit};
  }

 private:
  static constexpr uint32_t kEnds = 0;  // an entry that closes the ring, and ends each chain
  static constexpr uint64_t kBytesPerBucket = 4096;

  struct Entry {
    uint64_t hash = 0;
    uint32_t bytes = 0, older = kEnds, newer = kEnds, chained = kEnds;
    Fetch fetch = {};
  };

  uint32_t* link_to(uint64_t hash) {
    uint32_t* link = &buckets_[hash >> 32 & (buckets_.size() - 1)];
    while (*link != kEnds && entries_[*link].hash != hash) link = &entries_[*link].chained;
    return link;
  }
  void unlink(uint32_t at) {
    const Entry& entry = entries_[at];
    entries_[entry.older].newer = entry.newer, entries_[entry.newer].older = entry.older;
  }
  uint32_t add(uint64_t hash, uint32_t bytes) {
    for (room_bytes_ -= bytes; room_bytes_ < 0 && entries_[kEnds].newer != kEnds;) {
      const uint32_t oldest = free_.emplace_back(entries_[kEnds].newer);
      unlink(oldest);
      *link_to(entries_[oldest].hash) = entries_[oldest].chained;
      room_bytes_ += entries_[oldest].bytes;
    }
    if (free_.empty())
      free_.push_back(static_cast<uint32_t>(entries_.size())), entries_.emplace_back();
    const uint32_t at = free_.back();
    free_.pop_back();
    entries_[at] = {hash, bytes};
    return *link_to(hash) = at;
  }

  int64_t room_bytes_;
  std::vector<uint32_t> buckets_, free_;
  std::vector<Entry> entries_ = std::vector<Entry>(1);
};

}  // namespace numaloc::sim
