#include "sim/sampling/convoys.hpp"

#include <unordered_set>

#include "sim/sampling/lock_step.hpp"

namespace numaloc::sim {
namespace {

// Of a tile, in one round. Many are never far apart, so their convoy is certain.
constexpr double kFewestSharers = 1.3, kMostSharers = 48;
// This many sharers of this many times the L2 may keep most of their hits, or lose them all.
constexpr double kManySharers = 10, kGreatOverflow = 4;
constexpr uint64_t kCountedTiles = 1 << 16;  // about; they stand for the others
constexpr double kSparedMisses = 0.15;
// A miss that an LLC answers is quick, so a skip holds convoys together less well than the chip.
constexpr double kSparedMissesWithLlc = 0.08;
constexpr double kBusyMemory = 0.75;  // of its bandwidth, from where its latency soars

// As many workgroups as are resident together, from where half of the work is done.
std::span<const uint32_t> middle_round(const ScheduledDispatch& dispatch, size_t slots) {
  const auto& records = dispatch.program->records_by_workgroup();
  uint64_t all = 0, before = 0;
  for (const uint32_t workgroup : dispatch.order) all += records[workgroup];
  size_t first = 0;
  for (; first + slots < dispatch.order.size() && 2 * before < all; ++first)
    before += records[dispatch.order[first]];
  return dispatch.order.subspan(first, slots);
}

}  // namespace

Convoys::Convoys(const MachineSpec& machine, const ScheduledDispatch& dispatch,
                 Dispatcher& dispatcher, bool unified, AccessSizes& sizes)
    : machine_(machine) {
  const Program& program = *dispatch.program;
  const bool keeps_copies = machine.l2_side == L2Side::kBoth && !unified;
  const uint32_t l2s = machine.l2s_in_use(unified || keeps_copies);
  const auto round = middle_round(dispatch, dispatcher.slots().size());
  const auto for_each_looped_access = [&](auto&& visit) {
    for (const uint32_t workgroup : round) {
      program.for_each_op(program.streams(workgroup)[0], [&](const Op& op, uint32_t trips) {
        if (op.kind == OpKind::kAccess && trips > 1) visit(workgroup, op, trips);
      });
    }
  };
  uint64_t accesses = 0;
  for_each_looped_access([&](uint32_t, const Op&, uint32_t trips) { accesses += trips; });
  const uint64_t one_in = accesses / kCountedTiles + 1, highest_key = UINT64_MAX / one_in;

  std::unordered_set<uint64_t> tiles, loops;
  double all_bytes = 0, lone_bytes = 0, distinct_bytes = 0;
  for_each_looped_access([&](uint32_t workgroup, const Op& op, uint32_t trips) {
    const uint32_t l2 = dispatch.dies[workgroup] * l2s / machine.dies;
    const auto key = [&](uint32_t trip) {
      return combine(tile_key(program.address(op, trip), op.argument), l2);
    };
    const auto bytes = static_cast<double>(sizes.bytes(op));
    all_bytes += bytes * trips;
    // Workgroups with the very same loop, as for the heads of one group, stay in step.
    if (!loops.insert(combine(key(0), key(trips - 1))).second) return;
    lone_bytes += bytes * trips;
    for (uint32_t trip = 0; trip < trips; ++trip) {
      dispatcher.poll(1);
      if (key(trip) <= highest_key && tiles.insert(key(trip)).second)
        distinct_bytes += bytes * one_in;
    }
  });
  const double overflow =
      distinct_bytes / machine.size_bytes(machine.l2, keeps_copies ? 1 : machine.l2s());
  const double sharers = lone_bytes / std::max(distinct_bytes, 1.0);
  has_lock_step_ = overflow > 1 && all_bytes - lone_bytes > LockStep::kManyHeld * all_bytes;
  if (overflow <= 1 || sharers < kFewestSharers || sharers > kMostSharers) return;
  lone_share_ = lone_bytes / all_bytes;
  are_decisive_ = sharers > kManySharers && overflow > kGreatOverflow;
}

bool Convoys::give_hits(const Window& stretch) const {
  return spared_share(stretch) > (machine_.llc ? kSparedMissesWithLlc : kSparedMisses);
}

bool Convoys::forbid_skip(const Window& window) {
  const MemorySpec& memory = machine_.memory;
  const double most_lines = memory.channel_lines_per_cycle * memory.channels * machine_.partitions *
                            window.length.ticks / from_cycles(1);
  // A pace that memory could not keep alone shows only until the convoys begin to break up.
  are_decisive_ |= !machine_.llc && window.requests(kL2) * lone_share_ > kBusyMemory * most_lines;
  return are_decisive_ && spared_share(window) > kSparedMisses * lone_share_;
}

}  // namespace numaloc::sim
