#include "capture/dispatch_log.hpp"

#include <stdexcept>
#include <utility>

namespace numaloc {

DispatchLog::DispatchLog(ProgramBuilder& builder, const Grid& grid, uint32_t waves)
    : builder_(builder),
      mapper_(builder),
      grid_(grid),
      waves_(waves),
      running_(size_t{grid[0]} * grid[1] * grid[2]) {}

std::vector<int64_t> DispatchLog::access(std::span<const int64_t> workgroups, uint32_t lane_map,
                                         const Terms& terms, const Iterations& iterations) {
  const bool in_loop = !iterations.trips.empty();
  if (in_loop && (iterations.trips.size() != workgroups.size() ||
                  iterations.steps_bytes.size() != workgroups.size())) {
    throw std::invalid_argument("each workgroup needs its trips and its step");
  }
  std::vector<MappedAccess> accesses(workgroups.size());
  mapper_.map(lane_map, terms, accesses);
  std::vector<int64_t> extents;
  extents.reserve(2 * accesses.size());
  for (size_t row = 0; row < accesses.size(); ++row) {
    const MappedAccess& access = accesses[row];
    if (access.tile == kEmptyTile) continue;
    const int64_t step = in_loop ? iterations.steps_bytes[row] : 0;
    const Address distance =
        in_loop ? static_cast<Address>(step) * static_cast<Address>(iterations.trips[row] - 1) : 0;
    running(workgroups[row])
        .push_back({.address = access.address,
                    .step_bytes = step,
                    .argument = access.tile,
                    .site = access.site});
    ++unrolled_ops_;
    const Address low = access.address + static_cast<Address>(access.low);
    const Address high = access.address + static_cast<Address>(access.high);
    extents.push_back(static_cast<int64_t>(step < 0 ? low + distance : low));
    extents.push_back(static_cast<int64_t>(step < 0 ? high : high + distance));
  }
  return extents;
}

void DispatchLog::begin_loop(std::span<const int64_t> workgroups, std::span<const int64_t> trips) {
  if (trips.size() != workgroups.size())
    throw std::invalid_argument("each workgroup needs its trips");
  for (size_t row = 0; row < workgroups.size(); ++row) {
    const Op loop{.kind = OpKind::kLoop, .argument = static_cast<uint32_t>(trips[row])};
    append(workgroups.subspan(row, 1), {&loop, 1});
  }
}

void DispatchLog::end_loop(std::span<const int64_t> workgroups) {
  const Op end{.kind = OpKind::kEndLoop};
  append(workgroups, {&end, 1});
}

void DispatchLog::append(std::span<const int64_t> workgroups, std::span<const Op> ops) {
  for (const int64_t workgroup : workgroups) {
    std::vector<Op>& stream = running(workgroup);
    stream.insert(stream.end(), ops.begin(), ops.end());
  }
  unrolled_ops_ += workgroups.size() * ops.size();
}

void DispatchLog::retire(std::span<const int64_t> workgroups) {
  for (const int64_t workgroup : workgroups) {
    const std::vector<Op> unrolled = std::exchange(running(workgroup), {});
    unrolled_ops_ -= unrolled.size();
    const auto id = static_cast<uint64_t>(workgroup);
    const Grid at = {static_cast<uint32_t>(id % grid_[0]),
                     static_cast<uint32_t>(id / grid_[0] % grid_[1]),
                     static_cast<uint32_t>(id / grid_[0] / grid_[1])};
    builder_.append_folded(builder_.stream(at, 0, waves_), unrolled);
  }
}

}  // namespace numaloc
