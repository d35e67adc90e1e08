// The part of a timed run that starts and retires workgroups. timed_run.cpp runs their waves.
#include "sim/timed_run.hpp"

namespace numaloc::sim {
namespace {

uint32_t most_waves(const ScheduledDispatch& dispatch) {
  uint32_t most = 1;
  for (const uint32_t workgroup : dispatch.order) {
    uint32_t waves = 0;
    for (const Stream& stream : dispatch.program->streams(workgroup)) waves += stream.num_waves;
    most = std::max(most, waves);
  }
  return most;
}

}  // namespace

TimedRun::TimedRun(const MachineSpec& machine, const ScheduledDispatch& dispatch,
                   Dispatcher& dispatcher, MemorySystem& memory, EventQueue& events, uint32_t seed)
    : machine_(machine),
      program_(*dispatch.program),
      dispatcher_(dispatcher),
      memory_(memory),
      events_(events),
      stalls_(memory.counters().stalls),
      clock_(memory.clock()),
      jitter_(machine, dispatcher.turns(), seed),
      load_overlap_(machine.cu.load_overlap),
      units_(machine, dispatch.lanes_per_wave, memory.counters().busy),
      record_cost_(units_.assumed_cost(dispatch.cycles_per_record, dispatch.flops_per_record)),
      waves_per_slot_(most_waves(dispatch)),
      pipelines_(machine.dies * machine.cus_per_die),
      residents_(machine, dispatcher.slots(), waves_per_slot_),
      launchers_(machine.dies) {
  uint32_t deepest_wait = 0, waves_per_stream = 1;
  for (const uint32_t workgroup : dispatch.order) {
    for (const Stream& stream : program_.streams(workgroup)) {
      waves_per_stream = std::max<uint32_t>(waves_per_stream, stream.num_waves);
      for (const Op& op : program_.ops(stream)) {
        if (op.kind == OpKind::kWait) deepest_wait = std::max(deepest_wait, op.argument);
      }
    }
  }
  for (const Work& work : program_.columns().works)
    work_costs_.push_back(units_.cost(work, waves_per_stream));
  history_length_ = std::bit_ceil(std::min(deepest_wait, kMaxOutstandingOps) + 1);
  for (const WorkgroupSlot& slot : dispatcher.slots())
    groups_.push_back({memory.requester(slot.die, slot.cu)});
  slot_shift_ = std::bit_width(waves_per_slot_ - 1);
  waves_.resize(groups_.size() << slot_shift_);
  data_history_.resize(waves_.size() * history_length_);
}

double TimedRun::compute_energy_pj() const {
  double energy_pj = record_cost_.energy_pj * static_cast<double>(program_.num_records());
  for (const Stream& stream : program_.columns().streams) {
    program_.for_each_op(stream, [&](const Op& op, uint32_t trips) {
      if (op.kind != OpKind::kCompute) return;
      energy_pj += work_costs_[op.argument].energy_pj * trips * stream.num_waves;
    });
  }
  return energy_pj;
}

void TimedRun::start(Time time, StepTimes* steps) {
  steps_ = steps;
  events_.reset(waves_.size(), cycle_of(time));
  clock_.reset(time, clock_.is_rested() ? compute_energy_pj() : 0);
  last_retired_ = time;
  for (uint32_t slot = 0; slot < groups_.size(); ++slot) start_workgroup(slot, time);
}

void TimedRun::restart(std::span<const Restart> restarts, const Residents& residents) {
  residents_ = residents;
  const Time time = now();
  while (events_.pop()) continue;
  events_.reset(waves_.size(), cycle_of(time));
  for (Pipeline& pipeline : pipelines_) pipeline = {pipeline.free_at};
  for (uint32_t slot = 0; slot < groups_.size(); ++slot) {
    groups_[slot] = {groups_[slot].requester};
    steps_->restart(slot, time);
  }
  for (const auto& [slot, step, delay, vector_delay] : restarts) {
    share_units(slot);
    if (step.is_past_end()) {
      wake(first_wave(slot), groups_[slot].ends_at = time + delay);
      continue;
    }
    steps_->place(slot, step, time + delay);
    groups_[slot].workgroup = step.workgroup();
    set_pace(groups_[slot], step.loop_position());
    // The loads that the slot had in flight stand in for those that the skip would have left.
    add_waves(slot, program_.streams(step.workgroup())[0], step.cursor(), time + delay);
    if (!vector_delay) continue;
    for (const Wave& wave : std::span(&waves_[first_wave(slot)], groups_[slot].num_waves))
      units_.hold_vector_unit(groups_[slot].requester.cu, wave.simd, time + *vector_delay);
  }
}

void TimedRun::start_workgroup(uint32_t slot, Time now) {
  Group& group = groups_[slot];
  const auto workgroup = dispatcher_.next_workgroup(group.requester.die);
  if (!workgroup) return;
  const Time start =
      launchers_[group.requester.die].book(now, from_cycles(machine_.workgroup_start_cycles)) +
      clock_.stretch()(from_cycles(machine_.workgroup_setup_cycles));
  group.workgroup = *workgroup;
  residents_.add(slot);
  share_units(slot);
  set_pace(group, 0);
  if (steps_) steps_->begin_workgroup(slot, *workgroup, now);
  for (const Stream& stream : program_.streams(*workgroup)) {
    add_waves(slot, stream, Cursor(program_.ops(stream)), start);
  }
  for (uint32_t id = first_wave(slot), left = group.live_waves; left != 0; ++id, --left) {
    waves_[id].data_at = 0;
    std::fill_n(&data_history(id, 0), history_length_, 0);
  }
}

void TimedRun::add_waves(uint32_t slot, const Stream& stream, const Cursor& cursor, Time time) {
  Group& group = groups_[slot];
  const uint32_t first_wave_slot = dispatcher_.slots()[slot].rank * waves_per_slot_;
  if (group.live_waves == 0) group.first_op = program_.ops(stream).data();
  const uint32_t id = first_wave(slot) + group.live_waves;
  for (uint32_t i = 0; i < stream.num_waves; ++i, ++group.live_waves) {
    Wave& wave = waves_[id + i];
    wave.time = wave.computes_from = time;
    wave.unpaid_records = 0;
    wave.index_in_stream = static_cast<uint8_t>(i);
    wave.simd = static_cast<uint8_t>((first_wave_slot + group.live_waves) % machine_.cu.simds);
    wave.state = State::kRunning;
  }
  group.num_waves = group.live_waves;
  waves_[id].cursor = cursor;
  waves_[id].gang_size = static_cast<uint8_t>(stream.num_waves);
  wake(id, time);
}

void TimedRun::set_pace(Group& group, size_t loop_position) {
  group.pace = Stretch(1 + jitter_.slowness(group.workgroup, loop_position));
}

// A compute unit serves its older workgroups first. So they end one after another, and those that
// take their places are out of step.
void TimedRun::share_units(uint32_t slot) {
  if (machine_.cu.age_bias == 0) return;
  const auto slots = residents_.around(slot);
  const double middle = (static_cast<double>(slots.size()) - 1) / 2;
  for (size_t rank = 0; rank < slots.size(); ++rank) {
    const double youth = (static_cast<double>(rank) - middle) / std::max(middle, 0.5);
    groups_[slots[rank]].queueing = Stretch(1 + machine_.cu.age_bias * youth);
  }
}

void TimedRun::retire(uint32_t slot) {
  const Time time = groups_[slot].ends_at;
  last_retired_ = std::max(last_retired_, time);
  dispatcher_.finish_workgroup();
  if (steps_) steps_->end_workgroup(slot, time, std::exchange(groups_[slot].waits, {}));
  residents_.remove(slot);
  share_units(slot);
  start_workgroup(slot, time);
}

}  // namespace numaloc::sim
