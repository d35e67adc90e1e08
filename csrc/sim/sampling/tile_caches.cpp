#include "sim/sampling/tile_caches.hpp"

#include <unordered_set>

namespace numaloc::sim {
namespace {

// For this many latencies after a fetch, all who want the tile wait as its fetcher does.
constexpr double kFetching = 2;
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
      counts_(dispatch.operands.none() + 1) {
  // A tile is spread over the partitions, so the slowest of its lines is remote.
  const double link = machine.partitions > 1 ? ticks(2 * machine.link.latency_cycles) : 0;
  const auto batch = static_cast<double>(duration(kMaxLanes, machine.l1.lines_per_cycle));
  const double caches = batch + ticks(machine.l1.latency_cycles + machine.l2.latency_cycles);
  l2_latency_ = caches + (machine.l2_side == L2Side::kHome ? link : 0);
  llc_latency_ = caches + link + (machine.llc ? ticks(machine.llc->latency_cycles) : 0);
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
  TileLru& l2 = l2s_[die / dies_per_l2_];
  now += skipped_ticks_;
  const auto latency_of = [now](const TileLru::Fetch& fetch, double once_there) {
    return now < fetch.at + kFetching * fetch.latency ? fetch.latency : once_there;
  };
  double slowest = 0;
  for (const Op& op : step.ops()) {
    if (op.kind != OpKind::kAccess) continue;
    const Address address = program.address(op, step.iteration());
    const uint64_t hash = tile_key(address, op.argument);
    const auto bytes = static_cast<uint32_t>(sizes_.bytes(op));
    const auto [near, hits_l2] = l2.touch(hash, bytes);
    bool is_cached = hits_l2;
    if (!hits_l2) near = {now, memory_latency_};
    if (!hits_l2 && llc_) {
      const auto [far, hits_llc] = llc_->touch(hash, bytes);
      if (!(is_cached = hits_llc)) far = near;
      near.latency = latency_of(far, llc_latency_);
    }
    if (writes(program.site(op).operation)) continue;
    slowest = std::max(slowest, latency_of(near, l2_latency_));
    TileCounts& counts = counts_[operand_at(dispatch_, op, address)][is_skipping_];
    counts.past_l2 += hits_l2 ? 0 : bytes;
    counts.past_llc += is_cached ? 0 : bytes;
  }
  return slowest;
}

}  // namespace numaloc::sim
