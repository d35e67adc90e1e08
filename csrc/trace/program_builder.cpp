#include "trace/program_builder.hpp"

#include <algorithm>
#include <numeric>

#include "support/error.hpp"
#include "trace/loop_folder.hpp"

namespace numaloc {
namespace {

constexpr size_t kMaxOps = UINT32_MAX;
constexpr size_t kMaxReservedOps = size_t{1} << 25;

// Removes ops that never execute or touch nothing. Returns whether an access is left.
bool drop_idle_ops(std::vector<Op>& ops) {
  bool skipping_loop = false;
  bool has_access = false;
  std::erase_if(ops, [&](const Op& op) {
    if (op.kind == OpKind::kLoop) skipping_loop = op.argument == 0;
    const bool is_access = op.kind == OpKind::kAccess;
    const bool idle = skipping_loop || (is_access && op.argument == kEmptyTile);
    if (op.kind == OpKind::kEndLoop) skipping_loop = false;
    has_access |= is_access && !idle;
    return idle;
  });
  return has_access;
}

class WaitAssumer {
 public:
  explicit WaitAssumer(const std::vector<Site>& sites) : sites_(sites), passes_(sites.size()) {}

  std::span<const Op> add_waits(std::span<const Op> ops) {
    with_waits_.clear();
    ++pass_;
    uint32_t previous_site = UINT32_MAX;
    bool loads_in_flight = false;
    for (const Op& op : ops) {
      if (op.kind == OpKind::kAccess && op.site < sites_.size()) {
        const Operation operation = sites_[op.site].operation;
        // Successive records of one site are the instructions of one tile, not a new iteration.
        const bool returned = op.site != previous_site && passes_[op.site] == pass_;
        if (returned) ++pass_;
        if (loads_in_flight && (returned || writes(operation))) {
          with_waits_.push_back({.kind = OpKind::kWait});
          loads_in_flight = false;
        }
        loads_in_flight |= reads(operation);
        passes_[op.site] = pass_;
        previous_site = op.site;
      }
      with_waits_.push_back(op);
    }
    return with_waits_;
  }

 private:
  const std::vector<Site>& sites_;
  std::vector<uint64_t> passes_;  // by site, the pass that last visited it
  uint64_t pass_ = 0;
  std::vector<Op> with_waits_;
};

}  // namespace

size_t cut_into_runs(std::span<const Address> lanes, Run* runs) {
  size_t num_runs = 0;
  for (size_t first = 0; first < lanes.size();) {
    size_t end = first + 1;
    int64_t stride = end < lanes.size() ? static_cast<int64_t>(lanes[end] - lanes[first]) : 0;
    if (stride != static_cast<int32_t>(stride)) {
      stride = 0;
    } else {
      while (end < lanes.size() && lanes[end] - lanes[end - 1] == static_cast<Address>(stride))
        ++end;
    }
    runs[num_runs++] = {static_cast<int64_t>(lanes[first] - lanes[0]), static_cast<int32_t>(stride),
                        static_cast<uint32_t>(end - first)};
    first = end;
  }
  return num_runs;
}

uint32_t ProgramBuilder::add_site(const Site& site) {
  sites_.push_back(site);
  return static_cast<uint32_t>(sites_.size() - 1);
}

uint32_t ProgramBuilder::add_table(std::span<const int64_t> offsets_bytes) {
  const uint32_t id = tables_.intern(offsets_bytes);
  return tables_.starts[id];
}

uint32_t ProgramBuilder::add_shape(std::span<const Address> lanes) {
  if (lanes.size() > kMaxLanes) throw LimitError("a record has over 64 lanes");
  Run runs[kMaxLanes];
  return add_shape(std::span<const Run>(runs, cut_into_runs(lanes, runs)));
}

uint32_t ProgramBuilder::add_record_tile(uint32_t shape) {
  if (shape >= record_tiles_.size()) record_tiles_.resize(shape + 1, kEmptyTile);
  uint32_t& tile = record_tiles_[shape];
  if (tile == kEmptyTile) tile = tiles_.intern(TileRecord{0, shape, 0});
  return tile;
}

uint32_t ProgramBuilder::stream(const Grid& workgroup, uint32_t first_wave, uint32_t num_waves,
                                uint32_t observed_die) {
  if (uint64_t{first_wave} + num_waves > kMaxWaves) {
    throw LimitError("a workgroup has over 128 waves");
  }
  const uint32_t id =
      stream_keys_.intern(StreamKey{workgroup[2], workgroup[1], workgroup[0], first_wave});
  if (id == pending_.size()) pending_.push_back({{}, num_waves, observed_die});
  return id;
}

void ProgramBuilder::append(uint32_t stream, std::span<const Op> ops) {
  std::vector<Op>& pending = pending_[stream].ops;
  pending.insert(pending.end(), ops.begin(), ops.end());
}

void ProgramBuilder::append_folded(uint32_t stream, std::span<const Op> ops) {
  std::vector<Op> folded;
  LoopFolder(tables_).fold(ops, folded);
  append(stream, folded);
}

Program ProgramBuilder::finish(const Options& options) && {
  size_t total_ops = 0;
  for (const PendingStream& pending : pending_) total_ops += pending.ops.size();
  return std::move(*this).finish(options, total_ops, [&](uint32_t id, std::vector<Op>& ops) {
    ops = std::move(pending_[id].ops);
  });
}

Program ProgramBuilder::finish(const Options& options, size_t total_ops, const Supply& supply) && {
  const std::vector<StreamKey>& keys = stream_keys_.items;
  std::vector<uint32_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(keys)) {
    std::ranges::sort(order, {}, [&](uint32_t id) { return keys[id]; });
  }

  Columns columns;
  WaitAssumer waits(sites_);
  LoopFolder folder(tables_);
  // Reserved pages that are never written cost no memory, whereas growing would hold two copies.
  columns.ops.reserve(std::min(total_ops * (options.assume_waits ? 2 : 1), kMaxReservedOps));
  columns.streams.reserve(order.size());
  std::vector<Op> supplied;
  for (const uint32_t id : order) {
    const PendingStream& pending = pending_[id];
    supplied.clear();
    supply(id, supplied);
    if (!drop_idle_ops(supplied)) continue;
    const auto ops = options.assume_waits ? waits.add_waits(supplied) : supplied;
    const size_t first_op = columns.ops.size();
    if (options.fold_loops) {
      folder.fold(ops, columns.ops);
    } else {
      columns.ops.insert(columns.ops.end(), ops.begin(), ops.end());
    }
    if (columns.ops.size() > kMaxOps) {
      throw LimitError("the dispatch has over 4 billion ops outside loops; trace a smaller launch");
    }
    const auto [z, y, x, first_wave] = keys[id];
    columns.streams.push_back({x, y, z, static_cast<uint32_t>(first_op),
                               static_cast<uint32_t>(columns.ops.size() - first_op),
                               static_cast<uint16_t>(first_wave),
                               static_cast<uint16_t>(pending.num_waves), pending.observed_die});
    Grid& grid = columns.grid;
    grid = {std::max(grid[0], x + 1), std::max(grid[1], y + 1), std::max(grid[2], z + 1)};
  }

  if (columns.ops.size() < columns.ops.capacity() / 8) columns.ops.shrink_to_fit();
  if (options.grid) columns.grid = *options.grid;
  columns.tables = std::move(tables_.items);
  columns.sites = std::move(sites_);
  columns.works = std::move(works_.items);
  columns.tile_starts = std::move(tiles_.starts);
  columns.tile_records = std::move(tiles_.items);
  columns.shape_starts = std::move(shapes_.starts);
  columns.runs = std::move(shapes_.items);
  return Program(std::move(columns));
}

}  // namespace numaloc
