#include "sim/sampling/warming.hpp"

#include <ranges>
#include <unordered_map>
#include <utility>

namespace numaloc::sim {
namespace {

// Sets fill unevenly, and tiles may overlap.
constexpr double kMargin = 1.15;
// With less reuse and fewer stores than this share of the bytes, a cache's contents do not matter.
constexpr double kNegligible = 0.02;

constexpr double kGaps = 2;            // between two uses of a tile, that are replayed at least
constexpr double kSweptSteps = 0.125;  // by which the order of a replay may be wrong

// How each tile is used later in the skip.
class LaterUses {
 public:
  struct Use {
    uint64_t key = 0;
    uint32_t dies = 0;
    float walked_bytes = 0;  // when the walk last met it
  };

  Use& of(Address address, uint32_t tile) {
    if (2 * ++size_ > uses_.size()) grow();
    Use& use = find(tile_key(address, tile));
    size_ -= use.dies != 0;
    return use;
  }
  void prefetch(Address address, uint32_t tile) const {
    prefetch_bytes(&uses_[tile_key(address, tile) >> shift_], 1);
  }

 private:
  Use& find(uint64_t key) {
    size_t at = key >> shift_;
    while (uses_[at].key != key && uses_[at].key != 0) at = (at + 1) & (uses_.size() - 1);
    uses_[at].key = key;
    return uses_[at];
  }
  void grow() {
    --shift_;
    for (const Use& old : std::exchange(uses_, std::vector<Use>(2 * uses_.size()))) {
      if (old.key != 0) find(old.key) = old;
    }
  }

  std::vector<Use> uses_ = std::vector<Use>(1 << 10);
  unsigned shift_ = 64 - 10;
  size_t size_ = 0;
};

struct Position {
  const Stride *stride, *first;
  uint32_t slot, steps_left;
  uint32_t copies = 1;

  double time() const { return stride->begin + stride->each * (steps_left - 1); }
};

// Where each slot ends the skip. Those that run one loop side by side behind one L2 use the same
// tiles together, so the first stands for all.
template <class L2Of>
std::vector<Position> last_positions(const Skip& skip, L2Of&& l2_of) {
  std::vector<Position> positions;
  std::unordered_map<uint64_t, size_t> packs;
  for (uint32_t slot = 0; slot < skip.strides.size(); ++slot) {
    const std::vector<Stride>& strides = skip.strides[slot];
    if (strides.empty()) continue;
    if (const Stride& only = strides[0]; strides.size() == 1 && only.first.is_steady()) {
      const uint32_t end = only.first.iteration() + only.count;
      const uint64_t key = combine(combine(only.first.loop_key(), l2_of(slot)),
                                   uint64_t{end / 2} << 32 | only.count / 2);
      const auto [pack, is_new] = packs.try_emplace(key, positions.size());
      if (!is_new) {
        ++positions[pack->second].copies;
        continue;
      }
    }
    positions.push_back({&strides.back(), strides.data(), slot, strides.back().count});
  }
  return positions;
}

// Calls visit(position, iteration) from the end of the skip, while it returns true. It sweeps
// over the slots, part of a step at a time.
template <class Visit>
void walk_backwards(std::vector<Position> positions, Visit&& visit) {
  while (!positions.empty()) {
    double latest = positions[0].time(), step_ticks = 0;
    for (const Position& at : positions) {
      latest = std::max(latest, at.time());
      step_ticks += at.stride->each / static_cast<double>(positions.size());
    }
    for (Position& at : positions | std::views::reverse) {
      while (at.steps_left != 0 && at.time() >= latest - kSweptSteps * step_ticks) {
        if (!visit(at, at.stride->first.iteration() + --at.steps_left)) return;
        if (at.steps_left == 0 && at.stride != at.first) at.steps_left = (--at.stride)->count;
      }
    }
    std::erase_if(positions, [](const Position& at) { return at.steps_left == 0; });
  }
}

}  // namespace

Warming plan_warming(const Program& program, const MachineSpec& machine, bool unified,
                     std::span<const WorkgroupSlot> slots, const Skip& skip,
                     const WarmingLimits& limits, AccessSizes& sizes) {
  const uint32_t l2s = machine.l2s(), groups = machine.l2s_in_use(unified);
  const double l2_bytes = machine.size_bytes(machine.l2, l2s);
  std::vector<double> l2_room(groups, kMargin * l2_bytes / groups);
  const bool sees_llc = machine.llc && limits.llc_walked_bytes > 0;
  const double llc_bytes = machine.llc_bytes();
  // Stores reach the LLC only once they have passed through the L2s.
  double llc_room = sees_llc ? std::max(kMargin * llc_bytes, llc_bytes + l2_bytes) : 0;
  uint32_t l2s_with_room = groups;

  LaterUses uses;
  std::vector<Replay> replays;
  double walked = 0, stored = 0, reused = 0, reused_past_l2 = 0, longest_gap = 0;
  const auto l2_of = [&](uint32_t slot) { return slots[slot].die * groups / machine.dies; };
  walk_backwards(last_positions(skip, l2_of), [&](const Position& at, uint32_t iteration) {
    const uint32_t slot = at.slot, group = l2_of(slot);
    const auto ops = at.stride->first.ops();
    walked += 1;  // so that the walk ends even if no step has an access
    for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
      if (op->kind != OpKind::kAccess) continue;
      const Address address = program.address(*op, iteration);
      const auto bytes = static_cast<uint32_t>(sizes.bytes(*op));
      LaterUses::Use& use = uses.of(address, op->argument);
      if (iteration != 0) uses.prefetch(program.address(*op, iteration - 1), op->argument);
      const uint32_t bit = 1u << group % 32, before = std::exchange(use.dies, use.dies | bit);
      const bool fills_l2 = l2_room[group] > 0 && !(before & bit);
      walked += bytes * at.copies, reused += bytes * (at.copies - 1);
      const double gap = walked - std::exchange(use.walked_bytes, static_cast<float>(walked));
      if (before) reused += bytes, longest_gap = std::max(longest_gap, gap);
      if (before && (!(before & bit) || gap > l2_bytes)) reused_past_l2 += bytes;
      if (writes(program.site(*op).operation)) stored += bytes * at.copies;
      if (fills_l2 || (!before && llc_room > 0)) {
        replays.push_back({&*op, address, walked, slot, bytes, !fills_l2});
      }
      if (fills_l2) l2s_with_room -= (l2_room[group] -= bytes) <= 0;
      if (!before) llc_room -= bytes;
    }
    return (l2s_with_room != 0 || (llc_room > 0 && walked < limits.llc_walked_bytes)) &&
           walked < limits.walked_bytes;
  });

  const bool fills_llc = limits.llc_hits || stored + reused_past_l2 > kNegligible * walked;
  const bool fills_l2s = limits.l2_hits || fills_llc || reused > kNegligible * walked;
  // If the window missed far less than there are new tiles, these overlap and fill less.
  const bool replaces_llc =
      sees_llc && fills_llc && llc_room <= 0 && 2 * limits.missed_share * walked > walked - reused;
  // Lines that are older than any reuse would only wait to be evicted.
  const bool needs_all = !replaces_llc || limits.needs_old_lines || stored > kNegligible * walked;
  std::erase_if(replays, [&](const Replay& each) {
    if (!each.past_l2) return !fills_l2s;
    return !fills_llc || (!needs_all && each.walked_bytes > kGaps * longest_gap);
  });
  std::ranges::reverse(replays);
  return {std::move(replays), replaces_llc,
          !fills_llc  ? 0
          : needs_all ? INFINITY
                      : kGaps * longest_gap};
}

}  // namespace numaloc::sim
