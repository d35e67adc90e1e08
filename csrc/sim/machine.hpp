// The fields of a machine file that the simulator reads. Python has validated them, and
// docs/machines.md says what they mean.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "trace/instructions.hpp"

namespace numaloc::sim {

struct ComputeUnitSpec {
  uint32_t simds;
  double matrix_flops_per_cycle, vector_lanes_per_cycle, lds_lanes_per_cycle;
  std::optional<double> transcendental_lanes_per_cycle, lds_bytes_per_cycle, fma_flops_per_cycle;
  double atomic_lanes_per_cycle, wave_issue_cycles, overlap, serial_blocking, load_overlap,
      barrier_lds_cycles, line_lds_cycles, fill_lds_cycles, age_bias;
  uint32_t sparse_line_cycles, lds_latency_cycles, barrier_cycles, spill_cycles;
  double lds_copy_cycles_per_byte;
  bool waits_for_stores;
};

// Rates as multiples of `matrix_flops_per_cycle`.
struct MatrixSpec {
  std::array<double, 10> by_type;  // by MatrixType
  double wave;
  MatrixKind kind;  // the best that it has
};

struct CacheSpec {
  uint64_t lines;
  uint32_t ways, latency_cycles;
  double lines_per_cycle;
  uint32_t misses_in_flight;
  bool hashed = false, flushed = false, cleaned = false;
  uint32_t sectors = 1, least_sectors = 1;  // of a line, and of a request at the port
  uint32_t dirty_ways = UINT32_MAX;
  double write_speed = 1;
  bool fetches_written_lines = false;
};

enum class L2Side { kRequester, kHome, kBoth };

struct MemorySpec {
  double channel_lines_per_cycle, written_lines_per_cycle, streamed_lines_per_cycle;
  double partial_line_cost;
  uint32_t channels, channel_interleave_lines, banks, row_lines;
  uint32_t row_hit_cycles, row_miss_cycles, bank_busy_cycles, spread_cycles, loaded_cycles;
};

enum class LinkScope { kPartition, kPair, kTotal };

struct LinkSpec {
  uint32_t latency_cycles;
  double bytes_per_cycle;
  LinkScope scope;
  uint32_t flit_bytes, request_header_bytes, reply_header_bytes;
};

struct FabricSpec {
  double die_lines_per_cycle, written_lines_per_cycle;
  uint32_t dies_per_write_path;
};

struct AtomicsSpec {
  uint32_t segment_shift, latency_cycles;
  double segments_per_cycle;
};

// The budget is in picojoules for each cycle of the nominal clock, with the idle power taken off.
struct PowerSpec {
  double budget_pj, matrix_pj_per_flop, vector_pj_per_lane, lds_pj_per_byte;
  double l2_pj_per_byte, fabric_pj_per_byte, memory_pj_per_byte, burst_pj;
};

struct TlbSpec {
  uint32_t page_shift;
  CacheSpec l1, l2;  // a line is an entry, and the second level's misses in flight are its walkers
  uint32_t walk_cycles;
  double replay_cycles;
};

struct MachineSpec {
  uint32_t dies, partitions, cus_per_die, line_shift, sector_shift;
  uint32_t workgroup_start_cycles, workgroup_setup_cycles, launch_cycles;
  double loop_jitter;
  bool cache_modifiers, l1_holds_lds_loads;
  ComputeUnitSpec cu;
  MatrixSpec matrix;
  CacheSpec l1;
  std::optional<CacheSpec> scalar_l1;
  uint32_t cus_per_scalar_l1 = 1;
  CacheSpec l2;
  L2Side l2_side;
  std::optional<CacheSpec> llc;
  bool llc_writes_through = false;
  MemorySpec memory;
  LinkSpec link;
  std::optional<FabricSpec> fabric;
  std::optional<AtomicsSpec> atomics;
  std::optional<PowerSpec> power;
  std::optional<TlbSpec> tlb;

  uint32_t l2s() const { return l2_side == L2Side::kRequester ? dies : partitions; }
  // Those that all dies fill together count as one.
  uint32_t l2s_in_use(bool unified) const {
    return unified || l2_side == L2Side::kHome ? 1 : l2s();
  }
  double size_bytes(const CacheSpec& spec, uint32_t instances) const {
    return static_cast<double>(spec.lines * instances << line_shift);
  }
  double llc_bytes() const { return llc ? size_bytes(*llc, partitions) : 0; }
  uint32_t scalar_l1s_per_die() const {
    return (cus_per_die + cus_per_scalar_l1 - 1) / cus_per_scalar_l1;
  }
};

}  // namespace numaloc::sim
