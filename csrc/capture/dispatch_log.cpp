#include "capture/dispatch_log.hpp"

#include <utility>

namespace numaloc {

DispatchLog::DispatchLog(ProgramBuilder& builder, const Grid& grid, uint32_t waves)
    : builder_(builder),
      mapper_(builder),
      grid_(grid),
      waves_(waves),
      running_(size_t{grid[0]} * grid[1] * grid[2]) {}

std::vector<int64_t> DispatchLog::access(std::span<const int64_t> workgroups, uint32_t lane_map,
                                         const Terms& terms) {
  std::vector<MappedAccess> accesses(workgroups.size());
  mapper_.map(lane_map, terms, accesses);
  std::vector<int64_t> extents;
  extents.reserve(2 * accesses.size());
  for (size_t row = 0; row < accesses.size(); ++row) {
    const MappedAccess& access = accesses[row];
    if (access.tile == kEmptyTile) continue;
    running(workgroups[row])
        .push_back({.address = access.address, .argument = access.tile, .site = access.site});
    ++unrolled_ops_;
    for (const int64_t edge : {access.low, access.high}) {
      extents.push_back(static_cast<int64_t>(access.address + static_cast<Address>(edge)));
    }
  }
  return extents;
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
