#include "sim/dispatcher.hpp"

#include <utility>

#include "sim/stage.hpp"

namespace numaloc::sim {

Dispatcher::Dispatcher(const MachineSpec& machine, const ScheduledDispatch& dispatch,
                       Progress& progress)
    : progress_(progress),
      is_pooled_(dispatch.is_pooled),
      queues_(machine.dies),
      turns_(dispatch.dies.size()) {
  if (dispatch.dies.size() != dispatch.program->num_workgroups()) {
    throw InputError("the schedule was made for a dispatch with another number of workgroups");
  }
  size_t longest = 0;
  for (const uint32_t workgroup : dispatch.order) {
    if (workgroup >= dispatch.dies.size() || dispatch.dies[workgroup] >= machine.dies) {
      throw InputError("the schedule names a workgroup or a die that does not exist");
    }
    std::vector<uint32_t>& queue = queues_[dispatch.dies[workgroup]].workgroups;
    turns_[workgroup] =
        static_cast<uint32_t>(queue.size()) * machine.dies + dispatch.dies[workgroup];
    queue.push_back(workgroup);
    longest = std::max(longest, queue.size());
  }
  const size_t slots_per_die = size_t{machine.cus_per_die} * dispatch.workgroups_per_cu;
  for (uint32_t i = 0; i < std::min(longest, slots_per_die); ++i) {
    for (uint32_t die = 0; die < machine.dies; ++die) {
      if (i >= queues_[die].workgroups.size()) continue;
      slots_.push_back({die, i % machine.cus_per_die, i / machine.cus_per_die});
    }
  }
  if (!is_pooled_) return;
  // Even the first workgroups go to no die that their ids could foretell.
  std::ranges::stable_sort(slots_, {}, [](const WorkgroupSlot& slot) {
    return std::pair(slot.rank, scramble(uint64_t{slot.rank} << 20 | slot.die << 10 | slot.cu));
  });
  queues_ = {{{dispatch.order.begin(), dispatch.order.end()}}};
  std::ranges::sort(queues_[0].workgroups, {}, [&](uint32_t each) { return turns_[each]; });
}

void Dispatcher::skip(std::span<const uint32_t> started, size_t emptied_slots) {
  for (size_t queue = 0; queue < queues_.size(); ++queue) {
    queues_[queue].started += started[queue];
    unreported_ += started[queue];
  }
  unreported_ += emptied_slots;
  report();
}

void Dispatcher::report() {
  work_since_report_ = 0;
  progress_.advance(std::exchange(unreported_, 0));
}

}  // namespace numaloc::sim
