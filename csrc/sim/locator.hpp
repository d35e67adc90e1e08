// A line's home partition, and its place in that partition's memory.
//
// Caches and banks on the memory side are indexed by that place. By the address they would use only
// the fraction of their sets that the interleaving leaves to their partition.
#pragma once

#include <vector>

#include "placement/placement.hpp"
#include "sim/stage.hpp"
#include "support/divisor.hpp"

namespace numaloc::sim {

class Locator {
 public:
  Locator(const Placement& placement, uint32_t line_shift);

  uint32_t partitions() const { return placement_.partitions(); }
  uint32_t home(Line line) const { return placement_.home(line << line_shift_); }

  // The home of a replicated line is `nearest`. Returns whether there was such a line.
  bool locate(std::span<const Line> lines, uint32_t nearest, Homes& homes) const;

 private:
  template <Rule kRule>
  bool locate_in(Region region, auto partitions, std::span<const Line> lines, uint32_t nearest,
                 uint32_t* __restrict homes, Line* __restrict frames) const;

  const Placement& placement_;
  uint32_t line_shift_;
  Divisor partitions_;
  std::vector<uint64_t> frames_;  // beside the placement's table of homes
};

}  // namespace numaloc::sim
