#include "footprint/relocation.hpp"

#include "support/interner.hpp"
#include "trace/program_builder.hpp"

namespace numaloc {
namespace {

constexpr size_t kMaxOps = size_t{1} << 28;

class Relocator {
 public:
  Relocator(const Program& program, std::span<const Move> moves, Progress& progress)
      : program_(program), moves_(moves), progress_(progress), columns_(program.columns()) {}

  Program run() && {
    columns_.ops.clear();
    for (Stream& stream : columns_.streams) {
      const auto ops = program_.ops(stream);
      stream.first_op = static_cast<uint32_t>(columns_.ops.size());
      for (auto at = ops.begin(); at != ops.end(); ++at) {
        if (at->kind != OpKind::kLoop) {
          add_loop({at, 1}, 1);
          continue;
        }
        const auto end = std::ranges::find(at, ops.end(), OpKind::kEndLoop, &Op::kind);
        add_loop({at + 1, end}, at->argument);
        at = end;
      }
      stream.num_ops = static_cast<uint32_t>(columns_.ops.size() - stream.first_op);
      progress_.advance();
    }
    append(shapes_, columns_.runs, columns_.shape_starts);
    append(tiles_, columns_.tile_records, columns_.tile_starts);
    columns_.tables.insert(columns_.tables.end(), tables_.items.begin(), tables_.items.end());
    return Program(std::move(columns_));
  }

 private:
  struct Placed {
    Address address;
    uint32_t tile;
  };

  template <class T>
  static void append(const Interner<T>& added, std::vector<T>& items,
                     std::vector<uint32_t>& starts) {
    for (const uint32_t end : std::span(added.starts).subspan(1)) {
      starts.push_back(static_cast<uint32_t>(items.size() + end));
    }
    items.insert(items.end(), added.items.begin(), added.items.end());
  }

  // The first move that ends past `address`, if it starts before `end`.
  const Move* meeting(Address address, Address end) const {
    const auto at = std::ranges::upper_bound(moves_, address, {},
                                             [](const Move& move) { return move.bytes.end; });
    return at != moves_.end() && at->bytes.start < end ? &*at : nullptr;
  }

  Address moved(Address address) const {
    const Move* move = meeting(address, address + 1);
    if (!move) return address;
    Address offset = address - move->bytes.start, result = move->new_start;
    for (const auto [before, after] : move->strides_bytes) {
      result += offset / before * after;
      offset %= before;
    }
    return result + offset;
  }

  // What every lane of an access moves by, if that is one distance.
  std::optional<Address> shift_of(const Op& access, uint32_t trips) const {
    const auto [low, high] = program_.bounds(access, trips);
    const Move* move = meeting(low, high);
    if (!move) return 0;
    if (!move->strides_bytes.empty() || low < move->bytes.start || high > move->bytes.end) {
      return std::nullopt;
    }
    return move->new_start - move->bytes.start;
  }

  // One iteration of an access.
  Placed place(Op access, uint32_t trip) {
    access.address = program_.address(access, trip);
    access.table = kNoTable;
    if (const auto shift = shift_of(access, 1)) return {access.address + *shift, access.argument};
    const Address first = access.address + program_.tile(access.argument).front().offset_bytes;
    const auto [low, high] = program_.bounds(access, 1);
    const Move* move = meeting(low, high);
    if (low < move->bytes.start || high > move->bytes.end) {
      return {moved(first), moved_tile(access, first)};
    }
    // Whole steps along the outermost axis move all lanes alike.
    const uint64_t phase = (first - move->bytes.start) % move->strides_bytes.front()[0];
    const uint64_t owner = static_cast<uint64_t>(move - moves_.data()) << 32 | access.argument;
    const uint32_t id = phases_.intern(std::array{owner, phase});
    if (id == tile_of_phase_.size()) tile_of_phase_.push_back(moved_tile(access, first));
    return {moved(first), tile_of_phase_[id]};
  }

  uint32_t moved_tile(const Op& access, Address first) {
    const Address origin = moved(first);
    records_.clear();
    for (const TileRecord& record : program_.tile(access.argument)) {
      Address lanes[kMaxLanes];
      size_t count = 0;
      program_.for_each_lane(record.shape, access.address + record.offset_bytes,
                             [&](Address lane) { lanes[count++] = moved(lane); });
      Run runs[kMaxLanes];
      const std::span<const Run> shape(runs, cut_into_runs({lanes, count}, runs));
      const size_t id = columns_.shape_starts.size() - 1 + shapes_.intern(shape);
      records_.push_back(
          {static_cast<int64_t>(lanes[0] - origin), static_cast<uint32_t>(id), record.wave});
    }
    progress_.advance();
    return static_cast<uint32_t>(columns_.tile_starts.size() - 1 + tiles_.intern(records_));
  }

  // A loop is cut wherever one of its accesses takes another tile.
  void add_loop(std::span<const Op> ops, uint32_t trips) {
    body_.assign(ops.begin(), ops.end());
    if (placed_.size() < body_.size()) placed_.resize(body_.size());
    cuts_.assign({trips});
    for (size_t at = 0; at < body_.size(); ++at) {
      Op& op = body_[at];
      std::vector<Placed>& placed = placed_[at];
      placed.clear();
      if (op.kind != OpKind::kAccess) continue;
      if (const auto shift = shift_of(op, trips)) {
        op.address += *shift;
        continue;
      }
      for (uint32_t trip = 0; trip < trips; ++trip) {
        placed.push_back(place(op, trip));
        if (trip > 0 && placed[trip].tile != placed[trip - 1].tile) cuts_.push_back(trip);
      }
    }
    std::ranges::sort(cuts_);
    for (uint32_t first = 0; const uint32_t end : cuts_) {
      if (end > first) add_trips(first, end - first);
      first = end;
    }
  }

  void add_trips(uint32_t first, uint32_t trips) {
    if (trips > 1) columns_.ops.push_back({.kind = OpKind::kLoop, .argument = trips});
    for (size_t at = 0; at < body_.size(); ++at) {
      Op& op = columns_.ops.emplace_back(body_[at]);
      if (!placed_[at].empty()) {
        follow(op, std::span(placed_[at]).subspan(first, trips));
      } else if (op.kind == OpKind::kAccess) {
        op.address += static_cast<Address>(op.step_bytes) * first;
        if (op.table != kNoTable) op.table += first;
      }
    }
    if (trips > 1) columns_.ops.push_back({.kind = OpKind::kEndLoop});
    if (columns_.ops.size() > kMaxOps) {
      throw LimitError("that layout breaks up too many loops; use a smaller problem");
    }
  }

  void follow(Op& op, std::span<const Placed> trips) {
    op.address = trips[0].address;
    op.argument = trips[0].tile;
    const Address step = trips.size() > 1 ? trips[1].address - op.address : 0;
    op.step_bytes = static_cast<int64_t>(step);
    op.table = kNoTable;
    offsets_.clear();
    for (const Placed& each : trips) {
      offsets_.push_back(static_cast<int64_t>(each.address - op.address - step * offsets_.size()));
    }
    if (std::ranges::count(offsets_, 0) == std::ssize(offsets_)) return;
    const uint32_t id = tables_.intern(offsets_);
    op.table = static_cast<uint32_t>(columns_.tables.size() + tables_.starts[id]);
  }

  const Program& program_;
  std::span<const Move> moves_;
  Progress& progress_;
  Columns columns_;  // what is new is appended to its shapes, tiles and tables at the end
  Interner<Run> shapes_;
  Interner<TileRecord> tiles_;
  Interner<int64_t> tables_;
  Interner<std::array<uint64_t, 2>> phases_;
  std::vector<uint32_t> tile_of_phase_;

  std::vector<Op> body_;
  std::vector<std::vector<Placed>>
      placed_;  // by op of the body, then trip; empty if it only shifts
  std::vector<uint32_t> cuts_;
  std::vector<TileRecord> records_;
  std::vector<int64_t> offsets_;
};

}  // namespace

Program relocate(const Program& program, std::span<const Move> moves, Progress& progress) {
  return Relocator(program, moves, progress).run();
}

}  // namespace numaloc
