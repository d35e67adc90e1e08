// Where in the address space a program's accesses fall: the evidence for inferring operands.
#pragma once

#include <span>
#include <vector>

#include "footprint/intervals.hpp"

namespace numaloc {

// By site, the bytes that it touches, merged across holes smaller than `hole_bytes`.
std::vector<std::vector<Interval>> site_ranges(const Program& program, uint64_t hole_bytes,
                                               Progress& progress);

// For each of the sorted, disjoint `regions`, its lowest to its highest touched byte; {0, 0} if
// nothing touches it.
std::vector<Interval> touched_bounds(const Program& program, std::span<const Interval> regions,
                                     Progress& progress);

// Calls visit(workgroup, op, trips) for each access, workgroup by workgroup.
template <class Visit>
void for_each_access(const Program& program, Progress& progress, Visit&& visit) {
  for (uint32_t workgroup = 0; workgroup < program.num_workgroups(); ++workgroup) {
    for (const Stream& stream : program.streams(workgroup)) {
      program.for_each_op(stream, [&](const Op& op, uint32_t trips) {
        if (op.kind == OpKind::kAccess) visit(workgroup, op, trips);
      });
    }
    progress.advance();
  }
}

}  // namespace numaloc
