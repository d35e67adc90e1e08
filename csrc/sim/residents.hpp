// Which workgroups share each compute unit, and which of them came first.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "sim/dispatcher.hpp"

namespace numaloc::sim {

class Residents {
 public:
  Residents(const MachineSpec& machine, std::span<const WorkgroupSlot> slots, uint32_t waves)
      : cus_per_die_(machine.cus_per_die),
        simd_groups_(machine.cu.simds % waves == 0 ? machine.cu.simds / waves : 1),
        waves_per_simd_(static_cast<double>(waves * simd_groups_) / machine.cu.simds),
        slots_(slots),
        by_cu_(machine.dies * cus_per_die_),
        rivals_(by_cu_.size() * simd_groups_) {}

  void add(uint32_t slot) { by_cu_[cu_of(slot)].push_back(slot), ++rivals_[simds_of(slot)]; }
  void remove(uint32_t slot) {
    rivals_[simds_of(slot)] -= static_cast<uint32_t>(std::erase(by_cu_[cu_of(slot)], slot));
  }

  // The live slots of a slot's compute unit, from the oldest.
  std::span<const uint32_t> around(uint32_t slot) const { return by_cu_[cu_of(slot)]; }
  size_t older_than(uint32_t slot) const {
    return std::ranges::find(around(slot), slot) - around(slot).begin();
  }
  // How many of them have waves on its SIMDs.
  uint32_t rivals(uint32_t slot) const { return rivals_[simds_of(slot)]; }
  // Of of_slot(rival). A live slot is one of its own rivals.
  template <class OfSlot>
  double mean_of_rivals(uint32_t slot, OfSlot&& of_slot) const {
    double sum = 0;
    for (const uint32_t other : around(slot)) {
      if (simds_of(other) == simds_of(slot)) sum += of_slot(other);
    }
    return sum / rivals(slot);
  }
  // The mean over its SIMDs.
  double waves_on_simd(uint32_t slot) const { return rivals(slot) * waves_per_simd_; }

 private:
  uint32_t cu_of(uint32_t slot) const { return slots_[slot].die * cus_per_die_ + slots_[slot].cu; }
  uint32_t simds_of(uint32_t slot) const {
    return cu_of(slot) * simd_groups_ + slots_[slot].rank % simd_groups_;
  }

  uint32_t cus_per_die_, simd_groups_;
  double waves_per_simd_;  // of one workgroup
  std::span<const WorkgroupSlot> slots_;
  std::vector<std::vector<uint32_t>> by_cu_;
  std::vector<uint32_t> rivals_;
};

}  // namespace numaloc::sim
