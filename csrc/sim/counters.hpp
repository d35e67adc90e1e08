// What a run counts. Lookups are counted in lines, and traffic in sectors, of which a line has one
// unless the machine says otherwise. A row holds only uint64_t, because it is also a NumPy row.
#pragma once

#include <cstdint>
#include <vector>

namespace numaloc::sim {

enum Level : uint32_t { kL1, kL2, kLlc, kTlb1, kTlb2, kLevels };

// `served` pass between it and the level above. `fetches` come from below, and `writes` go there.
struct LevelCounters {
  uint64_t hits = 0, misses = 0, served = 0, fetches = 0, writes = 0;
};

// The traffic that an operand's loads cause, or that its stores and atomics do.
struct Row {
  LevelCounters levels[kLevels];
  uint64_t requested_bytes = 0, remote = 0, memory_reads = 0, memory_writes = 0;
};

constexpr uint32_t row_of(uint32_t operand, bool is_written) { return 2 * operand + is_written; }
constexpr uint32_t operand_of(uint32_t row) { return row / 2; }
constexpr bool is_written(uint32_t row) { return row % 2; }

// Ticks, summed over waves. Doubles, because such sums can pass 2^64.
struct Stalls {
  double data = 0;          // at a wait, or for the last accesses before the workgroup ends
  double memory_issue = 0;  // for the CU's memory pipeline, or for a free miss slot
  double barrier = 0;
  double execution = 0;  // for a vector, matrix or LDS unit that another wave is using
};

// Ticks in which units were at work, summed over the units of each kind.
struct Busy {
  double vector = 0, matrix = 0, lds = 0;
  double replay = 0;  // of lines that missed their compute unit's TLB
};

struct DispatchCounters {
  std::vector<Row> rows;  // by row_of(), with one more operand for lines outside them all
  std::vector<uint64_t> link_sectors;     // [from * partitions + to]
  uint64_t row_hits = 0, row_misses = 0;  // of the DRAM
  Stalls stalls;
  Busy busy;
  uint64_t cycles = 0;
  double speed = 1;       // the compute units' mean clock, over the nominal one
  double sampled = 1;     // the share of the requested bytes that was simulated in time
  bool is_rough = false;  // sharers were out of step in what was skipped
};

}  // namespace numaloc::sim
