#include "sim/sampling/restarts.hpp"

namespace numaloc::sim {
namespace {

// A vector unit at which workgroups take turns still owes them the rest of their steps. It is held
// for this share of a step more, until their first loads have come. If it fell idle, all that wait
// for one tile would go on together, and lose the distance that the skip has put between them.
constexpr double kFirstLoads = 1.0 / 3;

}  // namespace

std::vector<TimedRun::Restart> restarts_after(const Skip& skip) {
  const auto delay = [&](uint32_t slot) { return skip.strides[slot].back().end() - skip.ticks; };
  std::vector<TimedRun::Restart> restarts;
  for (uint32_t slot = 0; slot < skip.strides.size(); ++slot) {
    if (skip.strides[slot].empty() || delay(slot) < 0) continue;
    const Stride& last = skip.strides[slot].back();
    auto& restart =
        restarts.emplace_back(TimedRun::Restart{slot, last.first, static_cast<Time>(delay(slot))});
    restart.step.advance(last.count);
    if (!last.takes_turns) continue;
    const double owed = skip.residents.mean_of_rivals(slot, delay);
    restart.vector_delay = static_cast<Time>(owed + kFirstLoads * last.each);
  }
  return restarts;
}

}  // namespace numaloc::sim
