#include "sim/sampling/line_sampling.hpp"

#include <numeric>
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
    indices_[count] = static_cast<uint16_t>(at);
    lines_[count] = batch.lines[at];
    if (batch.sectors) sectors_[count] = batch.sectors[at];
  };
  keep(0);
  for (size_t first = 0; first < batch.lines.size(); first += 64) {
    const auto some = batch.lines.subspan(first, std::min<size_t>(batch.lines.size() - first, 64));
    uint64_t chosen = vectorized([some] {
      uint64_t bits = 0;
      for (uint64_t i = 0; i < some.size(); ++i) bits |= uint64_t{stands_for_group(some[i])} << i;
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
  whole_ = &batch, sampled_ = sample.lines.size();
  const Timing timing = below_.serve(sample);
  sampled_ = 0;
  if (context_.timed) row.last = {timing.done - batch.now, timing.latency};
  return timing;
}

std::span<const Line> LineSampling::find(Line line, size_t& next) const {
  const size_t at =
      std::find(lines_.begin() + next, lines_.begin() + sampled_, line) - lines_.begin();
  if (at == sampled_) return {};
  next = at + 1;
  const auto halfway_to = [&](size_t each) -> size_t {
    return each == 0          ? 0
           : each == sampled_ ? whole_->lines.size()
                              : (indices_[each - 1] + indices_[each] + 1) / 2;
  };
  return whole_->lines.subspan(halfway_to(at), halfway_to(next) - halfway_to(at));
}

Timing LineRestoring::serve(const Batch& sample) {
  if (context_.line_halvings == 0 || !context_.timed) return below_.serve(sample);
  Timing timing;
  size_t count = 0, sent = 0, next = 0;
  const auto send = [&](size_t sampled) {
    Batch batch =
        sample.with({lines_.data(), count}, sample.sectors ? sectors_.data() : nullptr, &homes_);
    batch.weight = {sample.weight(sampled) - sample.weight(sent), static_cast<uint32_t>(count)};
    sent = sampled, count = 0;
    locator_.locate(batch.lines, sample.homes->partitions[0], homes_);
    timing.join(below_.serve(batch));
  };
  for (size_t at = 0; at < sample.lines.size(); ++at) {
    std::array<Line, 1 << kSampleHalvings> group;
    std::span<const Line> lines = sampling_->find(sample.lines[at], next);
    if (lines.empty()) {
      std::iota(group.begin(), group.end(), sample.lines[at] >> kSampleHalvings << kSampleHalvings);
      lines = group;
    }
    if (count + lines.size() > kMaxBatch) send(at);
    std::ranges::copy(lines, &lines_[count]);
    if (sample.sectors) std::fill_n(&sectors_[count], lines.size(), sample.sectors[at]);
    count += lines.size();
  }
  send(sample.lines.size());
  return timing;
}

}  // namespace numaloc::sim
