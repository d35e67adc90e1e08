#include "sim/sampling/survey.hpp"

#include <unordered_map>
#include <utility>

#include "sim/sampling/step.hpp"

namespace numaloc::sim {
namespace {

// A smaller tile leaves too few lines to tell how slow its slowest is.
constexpr double kLeastTileBytes = 4 << 10;
// Stores have to be replayed into all of an LLC, which only a sample makes cheap enough.
constexpr double kNotableStores = 0.02;
constexpr double kLateTurns = 0.125, kManyLateBytes = 0.15;  // of a round, and of those shared

bool finds_late_sharers(const MachineSpec& machine, const ScheduledDispatch& dispatch, size_t slots,
                        AccessSizes& sizes) {
  const Program& program = *dispatch.program;
  std::unordered_map<uint64_t, size_t> last_turns;  // by the first tile of a loop, and its L2
  double shared_bytes = 0, late_bytes = 0;
  for (size_t turn = 0; turn < std::min(slots, dispatch.order.size()); ++turn) {
    const uint32_t workgroup = dispatch.order[turn];
    const uint32_t l2 = machine.l2_side == L2Side::kRequester ? dispatch.dies[workgroup] : 0;
    program.for_each_op(program.streams(workgroup)[0], [&](const Op& op, uint32_t trips) {
      if (op.kind != OpKind::kAccess || trips == 1) return;
      const uint64_t key = combine(tile_key(program.address(op, 0), op.argument), l2);
      const auto [last, is_first] = last_turns.try_emplace(key, turn);
      if (is_first) return;
      const auto bytes = static_cast<double>(sizes.bytes(op) * trips);
      shared_bytes += bytes;
      if (turn - std::exchange(last->second, turn) > kLateTurns * slots) late_bytes += bytes;
    });
  }
  return late_bytes > kManyLateBytes * shared_bytes;
}

}  // namespace

Survey::Survey(const MachineSpec& machine, const ScheduledDispatch& dispatch, size_t slots,
               AccessSizes& sizes)
    : bytes_by_row(row_of(dispatch.operands.none(), true) + 1),
      has_late_sharers(finds_late_sharers(machine, dispatch, slots, sizes)) {
  const Program& program = *dispatch.program;
  double in_small_tiles = 0;
  for (const uint32_t workgroup : dispatch.order) {
    program.for_each_op(program.streams(workgroup)[0], [&](const Op& op, uint32_t trips) {
      if (op.kind != OpKind::kAccess) return;
      const bool is_store = writes(program.site(op).operation);
      const uint64_t all = sizes.bytes(op) * trips;
      bytes_by_row[row_of(operand_at(dispatch, op, program.address(op, 0)), is_store)] += all;
      bytes += static_cast<double>(all);
      if (is_store) stored_bytes += static_cast<double>(all);
      if (sizes.bytes(op) < kLeastTileBytes) in_small_tiles += static_cast<double>(all);
    });
  }
  suits_line_sampling =
      LineSampling::suits(machine) &&
      (in_small_tiles < bytes / 2 || (machine.llc && stored_bytes > kNotableStores * bytes));
}

}  // namespace numaloc::sim
