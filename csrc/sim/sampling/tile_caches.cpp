#include "sim/sampling/tile_caches.hpp"

#include <unordered_set>

namespace numaloc::sim {
namespace {

// Who wants a tile soon after its fetcher waits almost as long. Queues stretch a fetch, so the wait
// falls by only this share of the time between them.
constexpr float kFetchedShare = 0.5;
// Sets fill unevenly, so a tile has lines that go to memory before the last cache is full.
constexpr double kEvenShare = 0.95;
constexpr size_t kFewestLengths = 8;
constexpr double kLeastTileBytes = 8 << 10;  // on average
constexpr auto kCycleTicks = static_cast<double>(from_cycles(1));

}  // namespace

std::unique_ptr<TileCaches> TileCaches::make(const MachineSpec& machine,
                                             const ScheduledDispatch& dispatch,
                                             std::span<const WorkgroupSlot> slots, bool unified,
                                             AccessSizes& sizes) {
  const Program& program = *dispatch.program;
  std::unordered_set<uint32_t> lengths;
  double bytes = 0, accesses = 0;
  for (const Stream& stream : program.columns().streams) {
    uint32_t longest = 0;
    program.for_each_op(stream, [&](const Op& op, uint32_t trips) {
      if (op.kind != OpKind::kAccess) return;
      longest = std::max(longest, trips);
      bytes += static_cast<double>(sizes.bytes(op) * trips), accesses += trips;
    });
    lengths.insert(longest);
  }
  if (lengths.size() < kFewestLengths || bytes < kLeastTileBytes * accesses) return nullptr;
  return std::make_unique<TileCaches>(machine, dispatch, slots, unified, sizes, bytes / accesses);
}

TileCaches::TileCaches(const MachineSpec& machine, const ScheduledDispatch& dispatch,
                       std::span<const WorkgroupSlot> slots, bool unified, AccessSizes& sizes,
                       double mean_tile_bytes)
    : dispatch_(dispatch),
      sizes_(sizes),
      homes_(machine.l2_side == L2Side::kBoth ? machine.l2s_in_use(unified) : 1),
      counts_(dispatch.operands.none() + 1) {
  // A tile is spread over the partitions, so the slowest of its lines is remote.
  const uint32_t link = machine.partitions > 1 ? 2 * machine.link.latency_cycles : 0;
  const auto caches = static_cast<float>(kMaxLanes / machine.l1.lines_per_cycle +
                                         machine.l1.latency_cycles + machine.l2.latency_cycles);
  l2_latency_ = caches + (machine.l2_side == L2Side::kHome ? link : 0);
  home_latency_ = caches + link;
  llc_latency_ = home_latency_ + (machine.llc ? machine.llc->latency_cycles : 0);
  memory_latency_ = llc_latency_ + machine.memory.row_hit_cycles + machine.memory.spread_cycles;

  const uint32_t groups = machine.l2s_in_use(unified);
  for (const WorkgroupSlot& slot : slots)
    slots_.push_back({nullptr, {}, slot.die * groups / machine.dies});
  const double l2_bytes = machine.size_bytes(machine.l2, machine.l2s() / groups);
  const double part_bytes = mean_tile_bytes / homes_;
  l2s_.assign(groups, TileLru(l2_bytes * (machine.llc ? 1 : kEvenShare), part_bytes));
  if (machine.llc) llc_.emplace(machine.llc_bytes() * kEvenShare, part_bytes);
}

void TileCaches::list_tiles(Slot& slot, const Step& step) {
  const Program& program = *dispatch_.program;
  slot.first_op = step.ops().data();
  slot.tiles.clear();
  for (const Op& op : step.ops()) {
    if (op.kind != OpKind::kAccess) continue;
    slot.tiles.push_back({op, static_cast<uint32_t>(sizes_.bytes(op) / homes_),
                          operand_at(dispatch_, op, program.address(op, 0)),
                          writes(program.site(op).operation)});
  }
}

__attribute__((flatten)) double TileCaches::touch(uint32_t slot, const Step& step, double now) {
  Slot& own = slots_[slot];
  if (own.first_op != step.ops().data()) list_tiles(own, step);
  const auto cycle = static_cast<uint32_t>(cycle_of(static_cast<int64_t>(now + skipped_ticks_)));
  float slowest = 0;
  for (const Tile& tile : own.tiles) {
    const Address address = dispatch_.program->address(tile.op, step.iteration());
    for (uint32_t home = 0; home < homes_; ++home) {
      const Part part = {tile_key(address + home, tile.op.argument), tile.part_bytes, cycle};
      const Source source = fetch(part, own.l2, homes_ == 1 ? own.l2 : home);
      if (tile.is_stored) continue;
      slowest = std::max(slowest, source.latency);
      TileCounts& counts = counts_[tile.operand][is_skipping_];
      counts.past_l2 += source.is_past_l2 * part.bytes;
      counts.past_llc += source.is_past_llc * part.bytes;
    }
  }
  if (step.iteration() + 1 < step.trips()) prefetch(own, step.iteration() + 1);
  return slowest * kCycleTicks;
}

void TileCaches::prefetch(const Slot& slot, uint32_t iteration) const {
  for (const Tile& tile : slot.tiles) {
    const Address address = dispatch_.program->address(tile.op, iteration);
    for (uint32_t home = 0; home < homes_; ++home) {
      const uint64_t key = tile_key(address + home, tile.op.argument);
      l2s_[slot.l2].prefetch(key);
      if (homes_ > 1 && home != slot.l2) l2s_[home].prefetch(key);
      if (llc_) llc_->prefetch(key);
    }
  }
}

template <class Beyond>
TileCaches::Source TileCaches::look_up(TileLru& cache, const Part& part, Source hit,
                                       Beyond&& beyond) {
  const auto [fetch, is_hit] = cache.touch(part.key, part.bytes);
  if (is_hit) {
    const auto since = static_cast<float>(std::max(static_cast<int32_t>(part.at - fetch.at), 0));
    hit.latency = std::max(hit.latency, fetch.latency - kFetchedShare * since);
    return hit;
  }
  const Source source = beyond();
  fetch = {part.at, source.latency};
  return source;
}

TileCaches::Source TileCaches::fetch(const Part& part, uint32_t l2, uint32_t home) {
  const auto memory = [&] { return Source{memory_latency_, true, true}; };
  const auto past_l2 = [&] {
    return llc_ ? look_up(*llc_, part, {llc_latency_, true}, memory) : memory();
  };
  return look_up(l2s_[l2], part, {l2_latency_}, [&] {
    return home == l2 ? past_l2() : look_up(l2s_[home], part, {home_latency_}, past_l2);
  });
}

}  // namespace numaloc::sim
