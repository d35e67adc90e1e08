// The memory system is a chain of stages. Lines that are issued together travel it as a batch
// that thins out at each cache, and they are done when the slowest of them is.
//
// A batch books its place in every queue on its path at the moment that it is issued. Bookings
// therefore arrive in time order, and none made for a later time can block an earlier request.
// It leaves when the slowest queue has let it go, and its data arrive one path latency later.
// (Through first-come queues in series, a burst is delayed by the slowest, not by their sum.)
#pragma once

#include <array>
#include <bit>
#include <span>

#include "placement/placement.hpp"
#include "sim/clock.hpp"
#include "sim/counters.hpp"
#include "sim/line_sample.hpp"
#include "sim/operand_map.hpp"
#include "sim/time.hpp"
#include "trace/program.hpp"

namespace numaloc::sim {

using Line = uint64_t;  // an address divided by the line size

using Sectors = uint8_t;  // a bit for each sector of a line, of which there are at most four

inline constexpr uint32_t kMaxSectors = 4;
inline constexpr size_t kMaxBatch = 256;

template <class T>
using PerLine = std::array<T, kMaxBatch>;

// In steps that vectorise over bytes.
constexpr uint8_t count_of(Sectors sectors) {
  const auto pairs = static_cast<uint8_t>(sectors - (sectors >> 1 & 5));
  return static_cast<uint8_t>((pairs & 3) + (pairs >> 2));
}

// When a batch is done, and how much of its time is the latency of its path rather than queueing.
struct Timing {
  Time done = 0, latency = 0;

  Time start() const { return done - latency; }
  void wait_until(Time time) { done = std::max(done, time + latency); }
  void add_latency(Time more) { done += more, latency += more; }
  // With another part of the batch, which went its own way.
  void join(const Timing& other) {
    done = std::max(done, other.done);
    latency = std::max(latency, other.latency);
  }
};

struct Requester {
  uint32_t cu, scalar_l1, die, partition;  // each numbered over the whole machine
  uint32_t chip = 0;
};

// Where a batch's lines live, which the stages on the memory side need.
struct Homes {
  PerLine<uint32_t> partitions;
  PerLine<Line> frames;  // each line's place in its partition's memory
  std::array<uint32_t, kMaxPartitions> lines_at;
  uint64_t used;  // a bit for each partition that has a line

  void count(size_t lines, uint32_t num_partitions) {
    if (num_partitions <= 4) {
      // Three counters in a word vectorise, where those in memory wait on one another.
      uint32_t packed = 0;
      for (size_t i = 0; i < lines; ++i) packed += 1u << 10 * partitions[i];
      for (uint32_t at = 0; at < 3; ++at) lines_at[at] = packed >> 10 * at & 1023;
      lines_at[3] = static_cast<uint32_t>(lines) - lines_at[0] - lines_at[1] - lines_at[2];
      used = 0;
      for (uint32_t at = 0; at < 4; ++at) used |= uint64_t{lines_at[at] != 0} << at;
      return;
    }
    std::fill_n(lines_at.begin(), num_partitions, 0);
    used = 0;
    for (size_t i = 0; i < lines; ++i)
      ++lines_at[partitions[i]], used |= uint64_t{1} << partitions[i];
  }

  // Calls visit(partition, lines) for each that has some, but for those with a bit in `except`.
  template <class Visit>
  void for_each(Visit&& visit, uint64_t except = 0) const {
    for (uint64_t left = used & ~except; left != 0; left &= left - 1) {
      const auto at = static_cast<uint32_t>(std::countr_zero(left));
      visit(at, lines_at[at]);
    }
  }
};

// What a site's cache modifier asks of this machine.
struct Hints {
  bool skips_l1 = false, streams = false, writes_through = false;
};

// From 1 to kMaxBatch lines of one operand.
struct Batch {
  std::span<const Line> lines;
  const Sectors* sectors;  // by line; null if all are whole
  const Homes* homes;      // null on the requester's side
  const Requester& from;
  Time now;
  uint32_t row;  // of the counters
  Operation operation;
  Hints hints = {};
  uint32_t segments = 0;  // that an atomic touches
  Weight weight = {};

  // The lines that it stands for.
  uint32_t size() const { return weight(lines.size()); }

  // The commonest kind, which reads whole lines, has code of its own in the caches.
  bool is_plain() const { return operation == Operation::kRead && !sectors; }
  Batch with(std::span<const Line> other_lines, const Sectors* other_sectors,
             const Homes* other_homes = nullptr) const {
    return {other_lines, other_sectors, other_homes, from,     now,
            row,         operation,     hints,       segments, weight};
  }
  Batch as(Operation other) const {
    return {lines, sectors, homes, from, now, row, other, hints, segments, weight};
  }
  // With each line counted as at least `least`.
  uint32_t count_sectors(uint32_t per_line, uint8_t least = 1) const {
    if (!sectors) return size() * per_line;
    uint16_t count = 0;
    for (size_t i = 0; i < lines.size(); ++i) count += std::max(count_of(sectors[i]), least);
    return weight(count);
  }
  // The mean service of its lines, if a whole one takes `whole` and it has `count` sectors.
  Time service(Time whole, uint32_t count, uint32_t per_line) const {
    return sectors ? whole * count / (size() * per_line) : whole;
  }
};

class Observer;

// What all stages of a run share.
struct Context {
  bool timed;
  uint32_t line_shift, sectors, partitions;  // `sectors` of a line
  Observer* observer;
  Clock clock;
  uint32_t line_halvings = 0;  // of the sample that goes on to the L2
  bool warming = false;        // the caches are being filled for a sample, with no timing
  OperandMap operands = {};    // the running dispatch's, like the counters
  DispatchCounters counters = {};
};

class Stage {
 public:
  virtual ~Stage() = default;
  // The result means nothing in an untimed run.
  virtual Timing serve(const Batch& batch) = 0;
};

}  // namespace numaloc::sim
