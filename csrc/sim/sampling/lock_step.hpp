// The paces of workgroups that run the very same loop, as the heads of one group do in decode.
//
// While they are side by side, whichever is ahead waits for memory and the others find its lines.
// That holds them together, whatever their own paces. One that has fallen behind stays there, and
// how fast it then goes depends on its neighbours, so it is timed by itself.
#pragma once

#include "sim/sampling/step.hpp"

namespace numaloc::sim {

class LockStep {
 public:
  static constexpr double kManyHeld = 0.25;  // of the workgroups

  // A workgroup in a steady loop, as a window ends.
  struct Runner {
    uint64_t loop;
    double iterations;  // with the fraction of the one under way
    uint32_t slot;
    uint64_t setting;
    double usual_ticks;  // of a step in that setting

    auto operator<=>(const Runner&) const = default;
  };

  explicit LockStep(size_t slots) : slots_(slots) {}

  void begin_window() { *this = LockStep(slots_.size()); }
  void add_step(uint32_t slot, const Step& step, uint64_t setting, double ticks);
  void end_window(std::vector<Runner> runners);

  // These are as the last window found them.
  bool holds(uint32_t slot, const Step& step) const;
  bool holds_many() const { return pack_ticks_ != 0; }
  double ticks(uint32_t slot, const Step& step, uint64_t setting, double usual_ticks) const;

 private:
  struct Slot {
    uint32_t workgroup = 0, loop_position = 0;
    uint64_t setting = 0;
    double steps = 0, ticks = 0, squares = 0;  // since any of those changed
    double own_share = 1;                      // of the usual ticks
    double held_ticks = 0;

    bool runs(const Step& step) const {
      return step.is_steady() && workgroup == step.workgroup() &&
             loop_position == step.loop_position();
    }
  };

  void find_own_paces(std::span<const Runner> runners);

  std::vector<Slot> slots_;
  double pack_ticks_ = 0;  // the mean of those that are held, if they are many
};

}  // namespace numaloc::sim
