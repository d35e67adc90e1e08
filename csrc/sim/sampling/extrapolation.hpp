// Scales what the windows counted to the whole dispatch.
//
// The bytes that each operand is asked for are known exactly. Those that were not simulated are
// taken to hit and miss as its bytes did in the windows on either side of each skip. A store's
// traffic comes long after it, so stores are scaled by all that they have caused, in the windows
// and while warming. But warming can hit lines that the skip would have evicted, so it is left out
// for stores that overwrite their data, if every window saw some of them. Where tile caches
// followed the skips, they say how many loads missed.
#pragma once

#include <array>
#include <vector>

#include "sim/counters.hpp"
#include "sim/sampling/tile_caches.hpp"

namespace numaloc::sim {

inline constexpr double kNotableHits = 0.02;

class Extrapolation {
 public:
  // `requested_bytes` is by row. With `is_clean`, earlier dispatches have left no dirty line.
  Extrapolation(std::vector<uint64_t> requested_bytes, L2Side l2_side, bool is_clean);

  // The window that ran between two states of the counters stands for `weight` like it.
  void add_window(const std::vector<Row>& before, const std::vector<Row>& after, double weight);
  // Call when warming has written back every dirty line. Between two times at which none is left,
  // stores have caused all that they will.
  void end_flush(const std::vector<Row>& rows);
  bool has_clean_start() const { return !first_clean_.empty(); }
  // Takes back what warming counted.
  void end_warming(const std::vector<Row>& before, std::vector<Row>& after);
  // `tiles`, if given, have followed the whole dispatch.
  void scale(DispatchCounters& counters, const TileCaches* tiles) const;

 private:
  using Counts = std::array<double, sizeof(Row) / sizeof(uint64_t)>;

  std::vector<uint64_t> requested_bytes_;
  L2Side l2_side_;
  std::vector<Counts> weighted_, warmed_;
  std::vector<Counts> first_clean_, between_clean_;  // simulated and warmed
  std::vector<bool> comes_in_bursts_;                // some window saw none of it
  std::vector<Row> after_first_warming_;
};

}  // namespace numaloc::sim
