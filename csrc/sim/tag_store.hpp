// The contents of all of a level's caches: set-associative, with true LRU replacement.
#pragma once

#include <memory>
#include <vector>

#include "sim/arrivals.hpp"
#include "sim/machine.hpp"
#include "sim/observer.hpp"
#include "support/divisor.hpp"
#include "support/prefetch.hpp"

namespace numaloc::sim {

// Inclusive bounds on all the lines that a store will see. Where they are under 2^31 apart, tags
// take 32 bits, and a 16-way set is one line of the host's own cache.
struct LineRange {
  Line lowest, highest;
  bool is_busy;  // the run is long enough to touch much of the store
};

struct LookupRequest {
  const Batch* batch;
  uint32_t instance;  // where all lines go if the batch has no homes
  bool allocates, dirties, fetches, is_warming;
  bool evicts_first;  // a line that it allocates is the next victim
  uint32_t fill;
};

// One batch's pass over the tags.
struct Lookup : LookupRequest {
  size_t num_misses, num_victims;
  size_t num_partial;   // misses that found their line, without the data
  Time hits_arrive_at;  // in a timed run: a hit may be on a line that is still on its way
  PerLine<uint16_t> misses;
  PerLine<Sectors> missed_sectors;  // of the partial misses alone
  PerLine<Line> victims;            // the dirty lines to write back
  PerLine<Sectors> victim_sectors;
  PerLine<uint16_t> evictors;
};

struct DirtyLines {
  std::vector<Line> lines;  // ascending
  std::vector<Sectors> sectors;
};

class TagStore {
 public:
  TagStore(const CacheSpec& spec, uint32_t instances, LineRange range, bool timed);

  void look_up(Lookup& lookup) { kernel_.look_up(*this, lookup); }
  // Asks the host for one cache's tags, if it has so few sets that any batch may need them all.
  void prefetch(uint32_t instance) const {
    if (sets_.value() > 4) return;
    const size_t first = instance * sets_.value(), tag_bytes = spec_.ways * kernel_.word_bytes;
    for (size_t set = first; set < first + sets_.value(); ++set) {
      prefetch_bytes(memory_.get() + set * set_bytes_, tag_bytes);
    }
  }
  bool was_written() const { return was_written_; }  // ever
  Arrivals& arrivals() { return arrivals_; }
  // Marks one cache's dirty lines as clean, and returns them.
  DirtyLines clean(uint32_t instance);
  void empty(uint32_t instance);
  // Takes whole sets out of use, but leaves one. The caches must be empty.
  void set_aside(uint64_t lines) {
    sets_ =
        Divisor(std::max<uint64_t>((spec_.lines - std::min(lines, spec_.lines)) / spec_.ways, 1));
  }
  uint64_t lines_in_use() const {
    return sets_.value() * spec_.ways << line_halvings_;
  }  // of each cache

  // By age in their sets: the clean lines, and the dirty ones.
  using Held = std::vector<std::array<std::vector<Line>, 2>>;
  // Those of one cache's lines that are in a sample.
  Held held(uint32_t instance, uint32_t line_halvings) const;
  // Empties the caches, and leaves them as many sets as a sample of the lines would fill.
  void resize(uint32_t line_halvings);
  uint32_t line_halvings() const { return line_halvings_; }
  bool can_hold(Line line) const { return line - base_ - 1 < highest_ - base_; }

 private:
  friend struct TagKernels;

  struct Kernel {
    void (*look_up)(TagStore& store, Lookup& lookup);
    uint32_t word_bytes;
  };
  struct Unmap {
    size_t size_bytes;
    void operator()(std::byte* memory) const;
  };

  CacheSpec spec_;
  Line highest_;
  Line base_;  // tags count lines from here, starting at 1, so that zeroed memory is empty
  Divisor sets_;
  uint32_t line_halvings_ = 0;
  bool has_states_;  // a word for each line: its fill's number, over the sectors that it lacks
  Kernel kernel_;
  size_t set_bytes_;  // the tags, and then any states
  std::unique_ptr<std::byte, Unmap> memory_;
  std::vector<uint8_t> heads_;    // by set, for those kept as rings
  std::vector<uint8_t> written_;  // by set: whether it may have a dirty line
  bool was_written_ = false;
  Arrivals arrivals_;
};

}  // namespace numaloc::sim
