#pragma once

#include <span>
#include <vector>

#include "capture/tile_mapper.hpp"

namespace numaloc {

// For an access in a loop, by workgroup. Both are empty for an access outside one.
struct Iterations {
  std::span<const int64_t> trips, steps_bytes;
};

// The ops of one dispatch's workgroups, known by linear id. A workgroup's ops are held unrolled
// only while it runs, so that memory follows the batch being evaluated and not the grid.
class DispatchLog {
 public:
  DispatchLog(ProgramBuilder& builder, const Grid& grid, uint32_t waves);

  TileMapper& mapper() { return mapper_; }
  size_t unrolled_ops() const { return unrolled_ops_; }

  // Returns, for each workgroup that touched anything, its lowest byte and one past its highest.
  std::vector<int64_t> access(std::span<const int64_t> workgroups, uint32_t lane_map,
                              const Terms& terms, const Iterations& iterations = {});
  // The ops up to end_loop() are one iteration of each workgroup's `trips`.
  void begin_loop(std::span<const int64_t> workgroups, std::span<const int64_t> trips);
  void end_loop(std::span<const int64_t> workgroups);
  void append(std::span<const int64_t> workgroups, std::span<const Op> ops);
  // Folds the workgroups' ops and hands them to the builder.
  void retire(std::span<const int64_t> workgroups);

 private:
  std::vector<Op>& running(int64_t workgroup) {
    return running_.at(static_cast<size_t>(workgroup));
  }

  ProgramBuilder& builder_;
  TileMapper mapper_;
  Grid grid_;
  uint32_t waves_;
  std::vector<std::vector<Op>> running_;
  size_t unrolled_ops_ = 0;
};

}  // namespace numaloc
