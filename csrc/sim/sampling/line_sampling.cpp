#include "sim/sampling/line_sampling.hpp"

#include <utility>

#include "sim/vectorize.hpp"

namespace numaloc::sim {
namespace {

constexpr uint64_t kFewestSets = 256;
constexpr uint32_t kBatchesInFlight =
    4;  // at least, or they would wait for each other's miss slots

}  // namespace

// With fewer sets, an index that is not hashed would lose its conflicts.
bool LineSampling::suits(const MachineSpec& machine) {
  const auto suits_one = [](const CacheSpec& spec) {
    const uint64_t sets = spec.lines / spec.ways;
    return spec.hashed && sets >= kFewestSets && sets % (1 << kSampleHalvings) == 0;
  };
  return suits_one(machine.l2) && (!machine.llc || suits_one(*machine.llc));
}

size_t LineSampling::most_lines(const MachineSpec& machine) {
  return std::clamp<size_t>(machine.l1.misses_in_flight / kBatchesInFlight, kMaxLanes, kMaxBatch);
}

// Where it finds none, it leaves the first line in the sample's place.
size_t LineSampling::choose(const Batch& batch) {
  size_t count = 0;
  const auto keep = [&](size_t at) {
    lines_[count] = batch.lines[at];
    if (batch.sectors) sectors_[count] = batch.sectors[at];
  };
  keep(0);
  for (size_t first = 0; first < batch.lines.size(); first += 64) {
    const auto some = batch.lines.subspan(first, std::min<size_t>(batch.lines.size() - first, 64));
    uint64_t chosen = vectorized([some] {
      uint64_t bits = 0;
      for (uint64_t i = 0; i < some.size(); ++i)
        bits |= uint64_t{is_in_sample(some[i], kSampleHalvings)} << i;
      return bits;
    });
    for (; chosen != 0; chosen &= chosen - 1, ++count) keep(first + std::countr_zero(chosen));
  }
  return count;
}

Timing LineSampling::serve(const Batch& batch) {
  if (context_.line_halvings == 0) return below_.serve(batch);
  RowState& row = rows_[batch.row];
  const size_t count = choose(batch);
  const uint32_t lines = std::exchange(row.owed_lines, 0) + batch.size();
  // Atomics queue for each other, so none may go missing.
  const bool can_wait = row.last.done != 0 && batch.operation != Operation::kAtomic;
  if (count == 0 && lines < kMostOwedLines && (can_wait || !context_.timed)) {
    row.owed_lines = lines;
    return {batch.now + row.last.done, row.last.latency};
  }
  Batch sample = batch.with({lines_.data(), std::max<size_t>(count, 1)},
                            batch.sectors ? sectors_.data() : nullptr);
  sample.weight = {lines, static_cast<uint32_t>(sample.lines.size())};
  const Timing timing = below_.serve(sample);
  if (context_.timed) row.last = {timing.done - batch.now, timing.latency};
  return timing;
}

}  // namespace numaloc::sim
