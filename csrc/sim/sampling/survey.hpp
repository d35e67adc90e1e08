// What a sampled run knows of a dispatch before it starts.
#pragma once

#include <vector>

#include "sim/sampling/access_sizes.hpp"

namespace numaloc::sim {

struct Survey {
  Survey(const MachineSpec& machine, const ScheduledDispatch& dispatch, size_t slots,
         AccessSizes& sizes);

  std::vector<uint64_t> bytes_by_row;  // requested
  double bytes = 0, stored_bytes = 0;
  bool suits_line_sampling;
  // Whether many workgroups start long after the last one that shares their tiles, as in a
  // row-major GEMM. Little then holds them together.
  bool has_late_sharers;
};

}  // namespace numaloc::sim
