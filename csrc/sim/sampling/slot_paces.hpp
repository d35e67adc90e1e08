// How fast each slot gets through its workgroups.
//
// The first workgroups to end have memory to themselves, and so gain again at the next turnover.
// Where little holds them together, slots therefore part at a steady rate, which a skip can keep
// up.
#pragma once

#include <optional>
#include <vector>

namespace numaloc::sim {

class SlotPaces {
 public:
  explicit SlotPaces(size_t slots) : slots_(slots) {}

  void begin_workgroup(uint32_t slot, double now) {
    Slot& own = slots_[slot];
    if (own.began_at) own.ticks += now - *own.began_at, own.workgroups += 1;
    own.began_at = now;
  }
  // Only workgroups that were simulated whole count.
  void end_skip() {
    for (Slot& own : slots_) own.began_at.reset();
    if (!lasts_) slots_.assign(slots_.size(), {});
  }
  // Until it is called, all slots are taken to be alike. Unless it `lasts`, they are again after
  // one skip.
  void update(bool lasts = true) {
    lasts_ = lasts;
    double ticks = 0, workgroups = 0;
    for (const Slot& own : slots_) ticks += own.ticks, workgroups += own.workgroups;
    if (ticks == 0) return;
    // One workgroup of the mean pace is counted in, since a few may be slow by chance.
    const double mean = ticks / workgroups;
    for (Slot& own : slots_) own.share = (own.ticks / mean + 1) / (own.workgroups + 1);
  }
  // Of the usual time.
  double share(uint32_t slot) const { return slots_[slot].share; }

 private:
  struct Slot {
    std::optional<double> began_at;
    double ticks = 0, workgroups = 0, share = 1;
  };

  std::vector<Slot> slots_;
  bool lasts_ = true;
};

}  // namespace numaloc::sim
