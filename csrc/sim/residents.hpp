// Which workgroups share each compute unit, and which of them came first.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "sim/dispatcher.hpp"

namespace numaloc::sim {

class Residents {
 public:
  Residents(const MachineSpec& machine, std::span<const WorkgroupSlot> slots)
      : cus_per_die_(machine.cus_per_die), slots_(slots), by_cu_(machine.dies * cus_per_die_) {}

  void add(uint32_t slot) { by_cu_[cu_of(slot)].push_back(slot); }
  void remove(uint32_t slot) { std::erase(by_cu_[cu_of(slot)], slot); }

  // The live slots of a slot's compute unit, from the oldest.
  std::span<const uint32_t> around(uint32_t slot) const { return by_cu_[cu_of(slot)]; }
  size_t older_than(uint32_t slot) const {
    return std::ranges::find(around(slot), slot) - around(slot).begin();
  }

 private:
  uint32_t cu_of(uint32_t slot) const { return slots_[slot].die * cus_per_die_ + slots_[slot].cu; }

  uint32_t cus_per_die_;
  std::span<const WorkgroupSlot> slots_;
  std::vector<std::vector<uint32_t>> by_cu_;
};

}  // namespace numaloc::sim
