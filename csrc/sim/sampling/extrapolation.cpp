#include "sim/sampling/extrapolation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>

namespace numaloc::sim {
namespace {

using Words = std::array<uint64_t, sizeof(Row) / sizeof(uint64_t)>;

constexpr size_t kBytes = offsetof(Row, requested_bytes) / sizeof(uint64_t);
// If the windows' misses differ from the tiles' by this factor, they show what tiles cannot:
// conflicts, or lines that several tiles share. The LLC's come in bursts, which windows can miss.
constexpr double kUnlikeTilesInL2 = 1.6, kUnlikeTilesInLlc = 3;

template <class Counts>
void add(Counts& sum, const Row& before, const Row& after, double weight) {
  const auto from = std::bit_cast<Words>(before), to = std::bit_cast<Words>(after);
  for (size_t at = 0; at < sum.size(); ++at)
    sum[at] += weight * static_cast<double>(to[at] - from[at]);
}

template <class Counts>
void add_to(Row& row, const Counts& counts, double weight) {
  auto words = std::bit_cast<Words>(row);
  for (size_t at = 0; at < words.size(); ++at)
    words[at] += static_cast<uint64_t>(std::llround(weight * counts[at]));
  row = std::bit_cast<Row>(words);
}

// In the last level that it reached.
template <class Counts>
bool has_hits(const Counts& counts) {
  Row row;
  add_to(row, counts, 1);
  const LevelCounters& last = row.levels[row.levels[kLlc].served != 0 ? kLlc : kL2];
  return static_cast<double>(last.hits) > kNotableHits * static_cast<double>(last.misses);
}

uint64_t scaled(uint64_t count, double factor) {
  return static_cast<uint64_t>(std::llround(static_cast<double>(count) * factor));
}

double ratio(uint64_t numerator, uint64_t denominator) {
  return static_cast<double>(numerator) / static_cast<double>(std::max<uint64_t>(denominator, 1));
}

uint64_t sum_of(const std::vector<Row>& rows, uint64_t Row::* field) {
  uint64_t sum = 0;
  for (const Row& row : rows) sum += row.*field;
  return sum;
}

uint64_t requests(const LevelCounters& level) { return level.hits + level.misses; }

// Returns the factor by which the misses have changed.
double set_misses(LevelCounters& level, uint64_t requests, double misses) {
  const uint64_t before = std::exchange(level.misses, std::min(scaled(1, misses), requests));
  const double factor = ratio(level.misses, before);
  level.hits = requests - level.misses;
  level.fetches = scaled(level.fetches, factor);
  return factor;
}

// The tile caches have seen every load of an operand, and the windows only a few phases of them.
void take_misses_from(const std::array<TileCounts, 2>& tiles, const Row& simulated, L2Side l2_side,
                      Row& row) {
  const double lines_per_byte = ratio(requests(simulated.levels[kL1]), simulated.requested_bytes);
  const auto misses = [&](Level level, uint64_t TileCounts::* past) -> std::optional<double> {
    const double seen = static_cast<double>(simulated.levels[level].misses),
                 foreseen = tiles[0].*past * lines_per_byte;
    const double unlike = level == kL2 ? kUnlikeTilesInL2 : kUnlikeTilesInLlc;
    if (seen >= unlike * foreseen || foreseen >= unlike * seen) return std::nullopt;
    return seen + tiles[1].*past * lines_per_byte;
  };
  LevelCounters &l2 = row.levels[kL2], &llc = row.levels[kLlc];
  const auto l2_misses = misses(kL2, &TileCounts::past_l2);
  if (!l2_misses) return;
  double factor = set_misses(l2, requests(l2), *l2_misses);
  if (l2_side == L2Side::kRequester) row.remote = scaled(row.remote, factor);
  if (requests(llc) != 0) {
    llc.served = scaled(llc.served, factor);
    factor =
        set_misses(llc, scaled(requests(llc), factor),
                   misses(kLlc, &TileCounts::past_llc).value_or(static_cast<double>(llc.misses)));
  }
  row.memory_reads = scaled(row.memory_reads, factor);
}

}  // namespace

Extrapolation::Extrapolation(std::vector<uint64_t> requested_bytes, L2Side l2_side, bool is_clean)
    : requested_bytes_(std::move(requested_bytes)),
      l2_side_(l2_side),
      weighted_(requested_bytes_.size()),
      warmed_(weighted_.size()),
      first_clean_(is_clean ? weighted_.size() : 0),
      between_clean_(weighted_.size()),
      comes_in_bursts_(weighted_.size()) {}

void Extrapolation::add_window(const std::vector<Row>& before, const std::vector<Row>& after,
                               double weight) {
  for (size_t row = 0; row < after.size(); ++row) {
    add(weighted_[row], before[row], after[row], weight);
    if (after[row].requested_bytes == before[row].requested_bytes) comes_in_bursts_[row] = true;
  }
}

void Extrapolation::end_flush(const std::vector<Row>& rows) {
  between_clean_ = warmed_;
  for (uint32_t row = 0; row < rows.size(); ++row) add(between_clean_[row], {}, rows[row], 1);
  if (first_clean_.empty()) first_clean_ = between_clean_;
  for (uint32_t row = 0; row < rows.size(); ++row) {
    std::ranges::transform(between_clean_[row], first_clean_[row], between_clean_[row].begin(),
                           std::minus());
  }
}

void Extrapolation::end_warming(const std::vector<Row>& before, std::vector<Row>& after) {
  for (uint32_t row = 0; row < after.size(); ++row) {
    add(warmed_[row], before[row], after[row], 1);
  }
  // Until the caches are full of dirty lines, stores cause less than they will.
  if (after_first_warming_.empty()) after_first_warming_ = after;
  after = before;
}

void Extrapolation::scale(DispatchCounters& counters, const TileCaches* tiles) const {
  if (after_first_warming_.empty()) return;
  std::vector<Row>& rows = counters.rows;
  const std::vector<Row> simulated = rows;
  std::array<Counts, 2> all_operands = {};
  for (uint32_t row = 0; row < rows.size(); ++row)
    add(all_operands[is_written(row)], {}, rows[row], 1);

  for (uint32_t row = 0; row < rows.size(); ++row) {
    Counts like = weighted_[row];
    bool has_run_course = false;
    if (is_written(row) && (comes_in_bursts_[row] || !has_hits(warmed_[row]))) {
      add_to(rows[row], warmed_[row], 1);
      add(like = {}, after_first_warming_[row], rows[row], 1);
      has_run_course = between_clean_[row][kBytes] != 0;
      if (has_run_course) like = between_clean_[row];
    }
    if (requested_bytes_[row] <= rows[row].requested_bytes) {
      // A restart can repeat a few accesses.
      if (requested_bytes_[row] != 0) rows[row].requested_bytes = requested_bytes_[row];
      continue;
    }
    // Too few bytes to tell by, as when only the first window met the operand.
    if (!has_run_course && like[kBytes] < 0.25 * static_cast<double>(rows[row].requested_bytes)) {
      add(like = {}, {}, rows[row], 1);
    }
    if (like[kBytes] == 0) like = all_operands[is_written(row)];
    if (like[kBytes] == 0) continue;
    const auto missing = static_cast<double>(requested_bytes_[row] - rows[row].requested_bytes);
    add_to(rows[row], like, missing / like[kBytes]);
  }

  for (uint32_t operand = 0; tiles && operand < tiles->counts().size(); ++operand) {
    const uint32_t row = row_of(operand, false);
    take_misses_from(tiles->counts()[operand], simulated[row], l2_side_, rows[row]);
  }

  const auto moved = [](const std::vector<Row>& of) {
    return sum_of(of, &Row::memory_reads) + sum_of(of, &Row::memory_writes);
  };
  const uint64_t lookups = counters.row_hits + counters.row_misses;
  const double more_lookups = ratio(moved(rows), moved(simulated));
  counters.row_hits = scaled(counters.row_hits, more_lookups);
  counters.row_misses = scaled(lookups, more_lookups) - counters.row_hits;

  // Rounding the running sum keeps the links' total equal to the operands'.
  std::vector<uint64_t>& links = counters.link_sectors;
  const uint64_t remote = sum_of(rows, &Row::remote);
  std::partial_sum(links.begin(), links.end(), links.begin());
  const uint64_t counted = links.back();
  for (uint64_t& sum : links) sum = scaled(remote, ratio(sum, counted));
  std::adjacent_difference(links.begin(), links.end(), links.begin());

  const double timed_share = std::min(
      ratio(sum_of(simulated, &Row::requested_bytes), sum_of(rows, &Row::requested_bytes)), 1.0);
  Busy& busy = counters.busy;
  Stalls& stalls = counters.stalls;
  for (double* each : {&stalls.data, &stalls.memory_issue, &stalls.barrier, &stalls.execution,
                       &busy.vector, &busy.matrix, &busy.lds, &busy.replay}) {
    if (timed_share > 0) *each /= timed_share;
  }
}

}  // namespace numaloc::sim
