// The same program with its tensors elsewhere, or laid out in another way.
#pragma once

#include <span>
#include <vector>

#include "footprint/intervals.hpp"

namespace numaloc {

// A byte's offset in `bytes` is divided by each old stride in turn, largest first. The quotients
// times the new strides, plus the remainder, are its offset from `new_start`.
struct Move {
  Interval bytes;
  Address new_start;
  std::vector<std::array<uint64_t, 2>> strides_bytes;  // old and new
};

// `moves` are sorted and disjoint, and other bytes stay put. A lane goes where its first byte does.
Program relocate(const Program& program, std::span<const Move> moves, Progress& progress);

}  // namespace numaloc
