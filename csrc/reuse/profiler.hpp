// Watches a simulation, and keeps the reuse tallies of each dispatch at each cache level.
#pragma once

#include <vector>

#include "reuse/level_profiler.hpp"

namespace numaloc::reuse {

class Profiler final : public sim::Observer {
 public:
  using DispatchTallies = std::vector<std::vector<Tally>>;  // by level, then by operand

  // The levels are numbered as sim::Level; those past the last, the TLBs among them, are ignored.
  explicit Profiler(std::vector<LevelProfiler> levels) : levels_(std::move(levels)) {}

  const std::vector<DispatchTallies>& dispatches() const { return dispatches_; }

  void on_lookups(const sim::Lookups& lookups) override {
    if (lookups.level < levels_.size()) levels_[lookups.level].follow(lookups);
  }
  void on_flush(sim::Level level, uint32_t instance) override {
    if (level < levels_.size()) levels_[level].flush(instance);
  }
  void on_dispatch_end() override {
    DispatchTallies& tallies = dispatches_.emplace_back();
    for (LevelProfiler& level : levels_) tallies.push_back(level.end_dispatch());
  }
  void on_repeat(size_t earlier) override {
    dispatches_.push_back(DispatchTallies(dispatches_.at(earlier)));
  }

 private:
  std::vector<LevelProfiler> levels_;
  std::vector<DispatchTallies> dispatches_;
};

}  // namespace numaloc::reuse
