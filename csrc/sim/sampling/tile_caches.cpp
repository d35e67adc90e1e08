#include "sim/sampling/tile_caches.hpp"

#include <unordered_set>

namespace numaloc::sim {
namespace {

// Who wants a tile soon after its fetcher waits almost as long. Queues stretch a fetch, so the wait
// falls by only this share of the time between them.
constexpr double kFetchedShare = 0.5;
// Sets fill unevenly, so a tile has lines that go to memory before the last cache is full.
constexpr double kEvenShare = 0.95;
constexpr size_t kFewestLengths = 8;
constexpr double kLeastTileBytes = 8 << 10;  // on average

double ticks(uint32_t cycles) { return static_cast<double>(from_cycles(cycles)); }

}  // namespace

bool TileCaches::suit(const Program& program, AccessSizes& sizes) {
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
  return lengths.size() >= kFewestLengths && bytes >= kLeastTileBytes * accesses;
}

TileCaches::TileCaches(const MachineSpec& machine, const ScheduledDispatch& dispatch, bool unified,
                       AccessSizes& sizes)
    : dispatch_(dispatch),
      sizes_(sizes),
      dies_per_l2_(machine.dies / machine.l2s_in_use(unified)),
      homes_(machine.l2_side == L2Side::kBoth ? machine.l2s_in_use(unified) : 1),
      counts_(dispatch.operands.none() + 1) {
  // A tile is spread over the partitions, so the slowest of its lines is remote.
  const double link = machine.partitions > 1 ? ticks(2 * machine.link.latency_cycles) : 0;
  const auto batch = static_cast<double>(duration(kMaxLanes, machine.l1.lines_per_cycle));
  const double caches = batch + ticks(machine.l1.latency_cycles + machine.l2.latency_cycles);
  l2_latency_ = caches + (machine.l2_side == L2Side::kHome ? link : 0);
  home_latency_ = caches + link;
  llc_latency_ = home_latency_ + (machine.llc ? ticks(machine.llc->latency_cycles) : 0);
  memory_latency_ =
      llc_latency_ + ticks(machine.memory.row_hit_cycles + machine.memory.spread_cycles);

  const uint32_t groups = machine.l2s_in_use(unified);
  const double l2_bytes = machine.size_bytes(machine.l2, machine.l2s() / groups);
  l2s_.assign(groups, TileLru(static_cast<uint64_t>(l2_bytes * (machine.llc ? 1 : kEvenShare))));
  if (!machine.llc) return;
  llc_.emplace(
      static_cast<uint64_t>(machine.size_bytes(*machine.llc, machine.partitions) * kEvenShare));
}

double TileCaches::touch(uint32_t die, const Step& step, double now) {
  const Program& program = *dispatch_.program;
  const uint32_t l2 = die / dies_per_l2_;
  double slowest = 0;
  for (const Op& op : step.ops()) {
    if (op.kind != OpKind::kAccess) continue;
    const Address address = program.address(op, step.iteration());
    const auto bytes = static_cast<uint32_t>(sizes_.bytes(op) / homes_);
    for (uint32_t home = 0; home < homes_; ++home) {
      const Part part = {tile_key(address + home, op.argument), bytes, now + skipped_ticks_};
      const Source source = fetch(part, l2, homes_ == 1 ? l2 : home);
      if (writes(program.site(op).operation)) continue;
      slowest = std::max(slowest, source.latency);
      TileCounts& counts = counts_[operand_at(dispatch_, op, address)][is_skipping_];
      counts.past_l2 += source.is_past_l2 ? bytes : 0;
      counts.past_llc += source.is_past_llc ? bytes : 0;
    }
  }
  return slowest;
}

template <class Beyond>
TileCaches::Source TileCaches::look_up(TileLru& cache, const Part& part, Source hit,
                                       Beyond&& beyond) {
  const auto [fetch, is_hit] = cache.touch(part.key, part.bytes);
  if (is_hit) {
    hit.latency =
        std::max(hit.latency, fetch.latency - kFetchedShare * std::max(part.at - fetch.at, 0.0));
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
