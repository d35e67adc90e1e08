#include "trace/program.hpp"

#include <algorithm>
#include <string>

#include "support/error.hpp"

namespace numaloc {
namespace {

using Wide = __int128;

constexpr uint64_t kMaxRecords = uint64_t{1} << 44;
constexpr uint64_t kMaxGridWorkgroups = uint64_t{1} << 62;
constexpr auto kOffsetLimit = static_cast<int64_t>(kAddressLimit);

// Out of line, so that the checks of each op are small enough to be inlined.
[[noreturn, gnu::noinline]] void refuse(const char* fault) {
  throw InputError(std::string("malformed trace: ") + fault);
}

void require(bool holds, const char* fault) {
  if (!holds) refuse(fault);
}

bool is_offset(int64_t bytes) { return -kOffsetLimit < bytes && bytes < kOffsetLimit; }

void check_starts(const std::vector<uint32_t>& starts, size_t num_items) {
  require(!starts.empty() && starts.front() == 0 && starts.back() == num_items &&
              std::ranges::adjacent_find(starts, std::greater_equal()) == starts.end(),
          "an empty or overlapping tile or shape");
}

Extent measure_shape(std::span<const Run> runs) {
  Extent extent = {INT64_MAX, INT64_MIN};
  uint64_t lanes = 0;
  for (const Run& run : runs) {
    lanes += run.count;
    require(run.count > 0 && lanes <= kMaxLanes, "a record with no lane or over 64");
    require(is_offset(run.offset_bytes), "a lane outside the address space");
    const int64_t last = run.offset_bytes + int64_t{run.stride_bytes} * (run.count - 1);
    extent.low = std::min({extent.low, run.offset_bytes, last});
    extent.high = std::max({extent.high, run.offset_bytes + 1, last + 1});
  }
  return extent;
}

}  // namespace

Program::Program(Columns columns) : columns_(std::move(columns)) {
  const Grid& grid = columns_.grid;
  const Wide grid_workgroups = Wide{grid[0]} * grid[1] * grid[2];
  require(grid_workgroups > 0 && grid_workgroups <= kMaxGridWorkgroups, "an impossible grid");
  for (const Site& site : columns_.sites) {
    require(site.operation >= Operation::kRead && site.operation <= Operation::kAtomic,
            "an unknown operation");
    require(site.width_bytes > 0 && site.width_bytes <= kMaxWidthBytes,
            "an access width outside 1 to 4096 bytes");
    require(
        site.cache_policy <= CachePolicy::kWt && site.eviction <= Eviction::kLast &&
            site.scope <= Scope::kSystem && site.ordering <= Ordering::kAcquireRelease &&
            site.atomic_kind <= AtomicKind::kCompareAndSwap &&
            std::max({site.polled, site.result_used, site.to_lds, site.same_value}) <= Known::kYes,
        "an unknown kind of access");
  }
  for (const Work& work : columns_.works) {
    require(work.matrix_type <= MatrixType::kFp4 && work.matrix_kind <= MatrixKind::kAsync &&
                work.serial <= Known::kYes,
            "an unknown kind of matrix work");
  }
  measure_tiles();
  index_streams();
}

void Program::measure_tiles() {
  check_starts(columns_.shape_starts, columns_.runs.size());
  check_starts(columns_.tile_starts, columns_.tile_records.size());
  std::vector<Extent> shape_extents(columns_.shape_starts.size() - 1);
  for (uint32_t id = 0; id < shape_extents.size(); ++id) {
    shape_extents[id] = measure_shape(shape(id));
  }
  tile_extents_.assign(columns_.tile_starts.size() - 1, {INT64_MAX, INT64_MIN});
  for (uint32_t id = 0; id < tile_extents_.size(); ++id) {
    require(std::ranges::is_sorted(tile(id), {}, &TileRecord::wave), "a tile out of wave order");
    Extent& extent = tile_extents_[id];
    for (const TileRecord& record : tile(id)) {
      require(record.shape < shape_extents.size(), "an unknown shape");
      require(is_offset(record.offset_bytes), "a record outside the address space");
      extent.low = std::min(extent.low, record.offset_bytes + shape_extents[record.shape].low);
      extent.high = std::max(extent.high, record.offset_bytes + shape_extents[record.shape].high);
    }
  }
}

void Program::index_streams() {
  const Grid& grid = columns_.grid;
  uint64_t next_op = 0;
  uint32_t next_wave = 0;
  const auto close_workgroup = [&] {
    require(workgroup_ids_.empty() || workgroup_records_.back() > 0, "a workgroup with no access");
    next_wave = 0;
  };
  for (uint32_t index = 0; index < columns_.streams.size(); ++index) {
    const Stream& stream = columns_.streams[index];
    require(stream.x < grid[0] && stream.y < grid[1] && stream.z < grid[2],
            "a workgroup outside the grid");
    const uint64_t id = stream.x + uint64_t{grid[0]} * (stream.y + uint64_t{grid[1]} * stream.z);
    if (workgroup_ids_.empty() || id != workgroup_ids_.back()) {
      require(workgroup_ids_.empty() || id > workgroup_ids_.back(), "workgroups out of order");
      close_workgroup();
      workgroup_ids_.push_back(id);
      workgroup_records_.push_back(0);
      workgroup_starts_.push_back(index);
    }
    require(stream.first_wave >= next_wave && stream.num_waves > 0, "waves out of order");
    next_wave = stream.first_wave + stream.num_waves;
    require(next_wave <= kMaxWaves, "a workgroup of over 128 waves");
    require(stream.first_op == next_op, "ops out of order");
    next_op += stream.num_ops;
    require(next_op <= columns_.ops.size(), "a stream past the last op");
    const uint64_t records = check_ops(stream);
    workgroup_records_.back() += records;
    num_records_ += records;
    if (num_records_ > kMaxRecords) {
      throw LimitError("the dispatch has over 2^44 records; use a smaller problem");
    }
  }
  close_workgroup();
  require(next_op == columns_.ops.size(), "ops that belong to no stream");
  workgroup_starts_.push_back(static_cast<uint32_t>(columns_.streams.size()));
}

// Returns the stream's number of records, or some number past the limit.
uint64_t Program::check_ops(const Stream& stream) const {
  Wide records = 0;
  uint32_t trips = 1;
  bool in_loop = false;
  for (const Op& op : ops(stream)) {
    switch (op.kind) {
      case OpKind::kAccess:
        require(op.site < columns_.sites.size(), "an unknown site");
        require(op.argument < tile_extents_.size(), "an unknown tile");
        require(tile(op.argument).back().wave < stream.num_waves, "a tile with too many waves");
        require(op.table == kNoTable || uint64_t{op.table} + trips <= columns_.tables.size(),
                "a loop longer than its table");
        check_bounds(op, trips);
        records += Wide{trips} * tile(op.argument).size();
        break;
      case OpKind::kCompute:
        require(op.argument < columns_.works.size(), "unknown work");
        break;
      case OpKind::kLoop:
        require(!in_loop && op.argument > 0, "a nested or empty loop");
        in_loop = true;
        trips = op.argument;
        break;
      case OpKind::kEndLoop:
        require(in_loop, "the end of no loop");
        in_loop = false;
        trips = 1;
        break;
      case OpKind::kWait:
      case OpKind::kBarrier:
        break;
      default:
        require(false, "an unknown op");
    }
  }
  require(!in_loop, "a loop with no end");
  return static_cast<uint64_t>(std::min<Wide>(records, kMaxRecords + 1));
}

// In 128 bits, so that bounds() can afterwards do without.
inline void Program::check_bounds(const Op& access, uint32_t trips) const {
  const Extent& extent = tile_extents_[access.argument];
  const int64_t reach = extent.high + site(access).width_bytes - 1;
  // Most accesses of a log are outside loops, and cannot overflow.
  if (trips == 1 && access.table == kNoTable && access.address < kAddressLimit) {
    const auto first = static_cast<int64_t>(access.address);
    if (first + extent.low >= 0 && first + reach <= kOffsetLimit) return;
  }
  const Wide travel = Wide{access.step_bytes} * (trips - 1);
  Wide low = std::min<Wide>(travel, 0);
  Wide high = std::max<Wide>(travel, 0);
  if (access.table != kNoTable) {
    const int64_t* table = columns_.tables.data() + access.table;
    low = high = table[0];
    for (uint32_t iteration = 1; iteration < trips; ++iteration) {
      const Wide offset = Wide{access.step_bytes} * iteration + table[iteration];
      low = std::min(low, offset);
      high = std::max(high, offset);
    }
  }
  const Wide base = static_cast<int64_t>(access.address);
  low += base + extent.low;
  high += base + reach;
  require(low >= 0 && high <= kAddressLimit, "an access outside the 57-bit address space");
}

}  // namespace numaloc
