#pragma once

#include <cstring>

#include "sim/execution.hpp"
#include "sim/memory_system.hpp"

namespace numaloc::sim {

// Gathers records of one access op that is at `address`, and sends their lines on together.
class MemorySystem::Access {
 public:
  struct Issued {
    Time accepted;  // when the compute unit can issue its next access
    Time done;
    uint32_t lines;  // that pass through the L1
    Fills filled;
    uint32_t bytes;
    bool waited_for_misses;
  };

  Access(MemorySystem& memory, const Requester& from, const Op& op, Address address, Time now);

  // In a timed run, a record is refused if it would make the batch larger than one gather can be,
  // or than a few where lines are sampled.
  bool add(const TileRecord& record) {
    const Address start = alike_.address + static_cast<Address>(record.offset_bytes);
    if (record.shape != alike_.shape || start & alike_.in_line ||
        start - alike_.lowest >= alike_.starts || alike_.count == alike_.most) {
      return add_unlike(record);
    }
    add_alike(start);
    return true;
  }
  // The result means nothing in an untimed run.
  Issued finish();

 private:
  friend class MemorySystem;

  // A tile's records mostly differ by whole lines alone. A run of them is counted when it ends.
  struct Alike {
    const LinePattern* pattern = nullptr;
    const Line* offsets = nullptr;
    Line* lines = nullptr;  // the next record's
    // A record starts at `address` plus its offset, which must be that of a line in the operand.
    Address address = 0, in_line = 0, lowest = 0, starts = 0;
    uint32_t shape = 0, count = 0, most = 0;
  };

  void add_alike(Address start) {
    using Pair = Line __attribute__((vector_size(16)));
    const Line first_line = start >> memory_.context_.line_shift;
    const Line* const offsets = alike_.offsets;
    Line* const lines = alike_.lines;
    const size_t num_lines = alike_.pattern->num_lines;
    alike_.lines += num_lines, ++alike_.count;
    for (size_t block = 0; block < num_lines; block += Coalescer::kLinesAtOnce) {
      for (size_t at = 0; at < Coalescer::kLinesAtOnce; at += 2) {
        Pair pair;
        std::memcpy(&pair, offsets + block + at, sizeof pair);
        pair += first_line;
        std::memcpy(lines + block + at, &pair, sizeof pair);
      }
    }
  }
  bool add_unlike(const TileRecord& record);
  void end_alike();
  void count(const LinePattern& pattern, uint32_t records);
  uint64_t& requested_bytes() {
    return memory_.counters().rows[row_of(operand_, writes(site_.operation))].requested_bytes;
  }
  void send();
  Sectors* begin_sectors();

  MemorySystem& memory_;
  const Requester& from_;
  const Site& site_;
  const Address address_;
  const Time now_;
  const bool is_scalar_;
  const CacheLevel& level_;
  Stage* entry_;
  uint32_t& operand_;
  const Hints hints_;
  bool is_whole_ = true;
  uint32_t bytes_ = 0, lanes_ = 0, unsent_segments_ = 0;
  size_t unsent_lines_ = 0, lines_ = 0;
  Fills filled_;
  uint32_t stall_cycles_ = 0, stall_cycles_before_last_ = 0;
  Alike alike_;
  Timing timing_;
};

}  // namespace numaloc::sim
