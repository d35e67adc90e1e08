// The store: everything that one dispatch's waves do, whatever the source.
//
//   workgroup -> streams -> ops -> tile -> records -> shape -> runs of lanes
//
// A log gives one stream per wave, and tiles of one record. A workload or a capture gives one
// stream per workgroup: all its waves walk the same ops, and each takes its own records from a
// tile. The structs have no hidden padding, because they are also NumPy rows and the .nloc payload.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "trace/instructions.hpp"

namespace numaloc {

using Address = uint64_t;

inline constexpr Address kAddressLimit = Address{1} << 57;
inline constexpr uint32_t kMaxLanes = 64;
inline constexpr uint32_t kMaxWaves = 128;
inline constexpr uint32_t kMaxWidthBytes = 4096;
inline constexpr uint32_t kNoTable = UINT32_MAX;
inline constexpr uint32_t kEmptyTile = UINT32_MAX;
inline constexpr uint32_t kUnknownDie = UINT32_MAX;

// `count` consecutive active lanes at offset_bytes + i * stride_bytes from the record's first lane.
struct Run {
  int64_t offset_bytes;
  int32_t stride_bytes;
  uint32_t count;
};

// One memory instruction of one wave. A tile's records are sorted by wave, then in issue order.
struct TileRecord {
  int64_t offset_bytes;  // of the first active lane, from the op's address
  uint32_t shape;
  uint32_t wave;  // counted from the stream's first wave
};

enum class OpKind : uint32_t {
  kAccess,   // `argument` is a tile
  kCompute,  // `argument` indexes works
  kWait,     // until all but the wave's latest `argument` reading ops have their data
  kBarrier,  // until all live waves of the workgroup are at one
  kLoop,     // repeats the ops up to kEndLoop `argument` times, at least once; loops do not nest
  kEndLoop,
};

// In iteration i an access is at address + i * step_bytes + tables[table + i].
struct Op {
  Address address = 0;
  int64_t step_bytes = 0;
  OpKind kind = OpKind::kAccess;
  uint32_t argument = 0;
  uint32_t site = 0;
  uint32_t table = kNoTable;
};

// The ops of waves [first_wave, first_wave + num_waves) of workgroup (x, y, z).
struct Stream {
  uint32_t x, y, z;
  uint32_t first_op, num_ops;
  uint16_t first_wave, num_waves;
  uint32_t observed_die;  // where the tracer saw it run, or kUnknownDie
};

using Grid = std::array<uint32_t, 3>;

struct Columns {
  Grid grid = {1, 1, 1};
  std::vector<Stream> streams;  // sorted by (z, y, x, first_wave); their ops lie in that order
  std::vector<Op> ops;
  std::vector<int64_t> tables;
  std::vector<Site> sites;
  std::vector<Work> works;
  std::vector<uint32_t> tile_starts = {0};  // tile t is tile_records[tile_starts[t], [t + 1])
  std::vector<TileRecord> tile_records;
  std::vector<uint32_t> shape_starts = {0};  // shape s is runs[shape_starts[s], [s + 1])
  std::vector<Run> runs;
};

// Half-open, relative to an op's address. It bounds lane addresses; add the site's width less one.
struct Extent {
  int64_t low, high;
};

// Immutable, and valid by construction: every index is in range, no tile or shape is empty, every
// workgroup has an access, and every touched byte lies in [0, kAddressLimit).
// "Workgroup" in an argument means an index into workgroup_ids(), not a linear id.
class Program {
 public:
  explicit Program(Columns columns);  // throws InputError

  const Columns& columns() const { return columns_; }
  size_t num_workgroups() const { return workgroup_ids_.size(); }
  // Linear ids, ascending, of the workgroups that have a record.
  const std::vector<uint64_t>& workgroup_ids() const { return workgroup_ids_; }
  uint64_t num_records() const { return num_records_; }
  const std::vector<uint64_t>& records_by_workgroup() const { return workgroup_records_; }

  std::span<const Stream> streams(size_t workgroup) const {
    return slice(columns_.streams, workgroup_starts_, workgroup);
  }
  std::span<const Op> ops(const Stream& stream) const {
    return {columns_.ops.data() + stream.first_op, stream.num_ops};
  }
  std::span<const TileRecord> tile(uint32_t id) const {
    return slice(columns_.tile_records, columns_.tile_starts, id);
  }
  std::span<const Run> shape(uint32_t id) const {
    return slice(columns_.runs, columns_.shape_starts, id);
  }
  const Site& site(const Op& access) const { return columns_.sites[access.site]; }

  Address address(const Op& access, uint32_t iteration) const {
    const Address stepped = access.address + static_cast<Address>(access.step_bytes) * iteration;
    if (access.table == kNoTable) return stepped;
    return stepped + static_cast<Address>(columns_.tables[size_t{access.table} + iteration]);
  }

  // The lowest byte, and one past the highest, that an access touches over `trips` iterations.
  std::array<Address, 2> bounds(const Op& access, uint32_t trips) const {
    Address low = address(access, 0), high = low;
    const auto include = [&](uint32_t iteration) {
      // Signed, because the address before a tile's offsets are added may be negative.
      const auto at = static_cast<int64_t>(address(access, iteration));
      low = static_cast<Address>(std::min(static_cast<int64_t>(low), at));
      high = static_cast<Address>(std::max(static_cast<int64_t>(high), at));
    };
    for (uint32_t i = access.table == kNoTable ? trips - 1 : 1; i < trips; ++i) include(i);
    const Extent& extent = tile_extents_[access.argument];
    return {low + static_cast<Address>(extent.low),
            high + static_cast<Address>(extent.high) + site(access).width_bytes - 1};
  }

  // Calls visit(op, trips) once per op other than a loop's ends; loops stay symbolic.
  template <class Visit>
  void for_each_op(const Stream& stream, Visit&& visit) const {
    uint32_t trips = 1;
    for (const Op& op : ops(stream)) {
      if (op.kind == OpKind::kLoop) {
        trips = op.argument;
      } else if (op.kind == OpKind::kEndLoop) {
        trips = 1;
      } else {
        visit(op, trips);
      }
    }
  }

  // Calls visit(op, iteration) in execution order; loops are unrolled.
  template <class Visit>
  void for_each_step(const Stream& stream, Visit&& visit) const {
    const auto all = ops(stream);
    uint32_t iteration = 0;
    for (size_t at = 0, loop = 0; at < all.size(); ++at) {
      if (all[at].kind == OpKind::kLoop) {
        loop = at;
      } else if (all[at].kind != OpKind::kEndLoop) {
        visit(all[at], iteration);
      } else if (++iteration < all[loop].argument) {
        at = loop;
      } else {
        iteration = 0;
      }
    }
  }

  // Calls visit(address) for each active lane of a record whose first lane is at `first_lane`.
  template <class Visit>
  void for_each_lane(uint32_t shape_id, Address first_lane, Visit&& visit) const {
    for (const Run& run : shape(shape_id)) {
      for (int64_t lane = 0; lane < run.count; ++lane) {
        visit(first_lane + static_cast<Address>(run.offset_bytes + lane * run.stride_bytes));
      }
    }
  }

 private:
  template <class T>
  static std::span<const T> slice(const std::vector<T>& items, const std::vector<uint32_t>& starts,
                                  size_t index) {
    return {items.data() + starts[index], items.data() + starts[index + 1]};
  }

  void measure_tiles();
  void index_streams();
  uint64_t check_ops(const Stream& stream) const;
  void check_bounds(const Op& access, uint32_t trips) const;

  Columns columns_;
  std::vector<Extent> tile_extents_;
  std::vector<uint64_t> workgroup_ids_, workgroup_records_;
  std::vector<uint32_t> workgroup_starts_;
  uint64_t num_records_ = 0;
};

}  // namespace numaloc
