// A workgroup's life as a series of steps.
//
// A step is one iteration of a loop, or all the code between two loops. Steps are of one kind if
// they have the same instructions, whatever their addresses.
#pragma once

#include "sim/dispatcher.hpp"

namespace numaloc::sim {

constexpr uint64_t combine(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ull;
  return hash ^ hash >> 29;
}

// A tile is known by its address and its shape. The key is well mixed, and never 0.
constexpr uint64_t tile_key(Address address, uint32_t tile) {
  return combine(address, uint64_t{tile} << 44) << 1 | 1;
}

class Step {
 public:
  // A loop's first iterations fill its pipeline, so each is a kind of its own.
  static constexpr uint32_t kEarlyIterations = 3;

  Step() = default;
  Step(const Program& program, uint32_t workgroup);

  uint32_t workgroup() const { return workgroup_; }
  bool is_past_end() const { return begin_ > ops_.size(); }
  std::span<const Op> ops() const { return ops_.subspan(begin_, end_ - begin_); }
  uint32_t iteration() const { return iteration_; }
  uint32_t trips() const { return trips_; }                  // 0 outside a loop
  uint32_t loop_position() const { return loop_position_; }  // of the latest loop, for Jitter
  Cursor cursor() const { return Cursor(ops_, begin_, trips_ != 0, iteration_); }

  uint64_t kind() const { return kind_ + std::min(iteration_, kEarlyIterations); }
  uint64_t loop_key() const;  // the same for loops that begin and end at the same tiles
  uint32_t size_class() const { return size_class_; }
  // How many steps in a row, from this one, are of its kind.
  uint32_t alike() const { return iteration_ < kEarlyIterations ? 1 : trips_ - iteration_; }
  bool is_steady() const { return iteration_ >= kEarlyIterations; }
  // Whether its loop is long enough for the workgroup's age to tell.
  bool is_in_long_loop() const { return is_steady() && trips_ >= kLongLoop; }
  void advance(uint32_t count);  // at most alike()

 private:
  static constexpr uint32_t kLongLoop = 16;

  void enter(uint32_t begin, uint32_t trips);

  const Program* program_ = nullptr;
  std::span<const Op> ops_;
  uint64_t kind_ = 0;
  uint32_t workgroup_ = 0, begin_ = 1, end_ = 0, trips_ = 0, iteration_ = 0;
  uint32_t loop_position_ = 0, size_class_ = 0;
};

}  // namespace numaloc::sim
