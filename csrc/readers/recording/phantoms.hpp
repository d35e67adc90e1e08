// Triton leaves a masked lane of a buffer access active and gives it the offset 0x80000000, which
// Omniprobe sign-extends: the lane is logged at the buffer's base less 2^31.
#pragma once

#include "readers/recording/recording.hpp"

namespace numaloc {

// The bytes [first, second) of the operands that the user named, ascending and disjoint.
using NamedRange = std::pair<Address, Address>;
using NamedRanges = std::span<const NamedRange>;

struct PhantomDoubts {
  uint64_t kept_records = 0;   // that look masked, but may be real
  uint64_t dropped_lanes = 0;  // on little evidence
};

// Both remove and count lanes, but none that lies in a named operand. docs/formats.md has the
// rules.
void drop_stray_lanes(Recording& recording, NamedRanges named);
PhantomDoubts drop_phantom_lanes(Recording& recording, NamedRanges named);

}  // namespace numaloc
