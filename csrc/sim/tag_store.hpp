// The contents of all of a level's caches: set-associative, with true LRU replacement.
#pragma once

#include <memory>
#include <vector>

#include "sim/machine.hpp"
#include "sim/stage.hpp"
#include "support/divisor.hpp"

namespace numaloc::sim {

// Inclusive bounds on all the lines that a store will see. Where they are under 2^31 apart, tags
// take 32 bits, and a 16-way set is one line of the host's own cache.
struct LineRange {
  Line lowest, highest;
};

// One batch's pass over the tags.
struct Lookup {
  std::span<const Line> lines;
  const Homes* homes;  // if null, all lines go to `instance`
  uint32_t instance;
  bool allocates, dirties;

  size_t num_misses, num_victims;
  Time hits_arrive_at;  // in a timed run: a hit may be on a line that is still on its way
  PerLine<uint16_t> misses;
  PerLine<Line> victims;  // the dirty lines that were evicted
  PerLine<uint16_t> evictors;
};

// The lines that a lookup allocates are one fill, and arrive together. Fills are numbered.
class Arrivals {
 public:
  explicit Arrivals(bool timed) : times_(timed ? kKept : 0) {}

  uint32_t issue() {
    times_[++latest_ % kKept] = 0;
    return latest_;
  }
  void set(uint32_t fill, Time time) { times_[fill % kKept] = time; }
  Time of(uint32_t fill) const { return latest_ - fill < kKept ? times_[fill % kKept] : 0; }

 private:
  // More than the batches that a GPU has in flight, so the lines of an older fill have arrived.
  static constexpr uint32_t kKept = 1 << 16;

  std::vector<Time> times_;
  uint32_t latest_ = 0;
};

class TagStore {
 public:
  TagStore(const CacheSpec& spec, uint32_t instances, LineRange range, bool timed);

  // In a timed run, returns the fill number of the lines that it allocated.
  uint32_t look_up(Lookup& lookup) { return kernel_.look_up(*this, lookup); }
  void set_arrival(uint32_t fill, Time time) { arrivals_.set(fill, time); }
  // Empties one cache, and returns its dirty lines in ascending order.
  std::vector<Line> flush(uint32_t instance, bool may_be_dirty);

 private:
  friend struct TagKernels;

  struct Kernel {
    uint32_t (*look_up)(TagStore& store, Lookup& lookup);
    uint32_t word_bytes;
  };
  struct Unmap {
    size_t size_bytes;
    void operator()(std::byte* memory) const;
  };

  Line base_;  // tags count lines from here, starting at 1, so that zeroed memory is empty
  uint32_t ways_;
  Divisor sets_;
  bool hashed_;
  Kernel kernel_;
  size_t set_bytes_;  // the tags and then, in a timed run, their fill numbers
  std::unique_ptr<std::byte, Unmap> memory_;
  std::vector<uint8_t> heads_;  // by set, for those kept as rings
  Arrivals arrivals_;
};

}  // namespace numaloc::sim
