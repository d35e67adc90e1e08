#include "sim/timed_run.hpp"

#include <utility>

namespace numaloc::sim {
namespace {

// Hardware counts outstanding loads in six bits, so a wait for more waits for this many.
constexpr uint32_t kMaxOutstandingOps = 63;

void stall_until(Time time, Time& clock, double& stalled) {
  const Time later = std::max(time, clock);
  stalled += static_cast<double>(static_cast<int64_t>(later - clock));
  clock = later;
}

}  // namespace

TimedRun::TimedRun(const MachineSpec& machine, const ScheduledDispatch& dispatch,
                   Dispatcher& dispatcher, MemorySystem& memory, EventQueue& events)
    : machine_(machine),
      program_(*dispatch.program),
      dispatcher_(dispatcher),
      memory_(memory),
      events_(events),
      stalls_(memory.counters().stalls),
      units_(machine.cu, machine.dies * machine.cus_per_die, dispatch.lanes_per_wave),
      record_cost_{duration(dispatch.cycles_per_record, 1),
                   units_.matrix_time(dispatch.flops_per_record)},
      pipelines_(machine.dies * machine.cus_per_die),
      launchers_(machine.dies) {
  for (const Work& work : program_.columns().works) work_costs_.push_back(units_.cost(work));
  uint32_t deepest_wait = 0;
  for (const uint32_t workgroup : dispatch.order) {
    uint32_t waves = 0;
    for (const Stream& stream : program_.streams(workgroup)) {
      waves += stream.num_waves;
      for (const Op& op : program_.ops(stream)) {
        if (op.kind == OpKind::kWait) deepest_wait = std::max(deepest_wait, op.argument);
      }
    }
    waves_per_slot_ = std::max(waves_per_slot_, waves);
  }
  history_length_ = std::bit_ceil(std::min(deepest_wait, kMaxOutstandingOps) + 1);
  for (const WorkgroupSlot& slot : dispatcher.slots())
    groups_.push_back({memory.requester(slot.die, slot.cu)});
  waves_.resize(groups_.size() * waves_per_slot_);
  data_history_.resize(waves_.size() * history_length_);
}

__attribute__((flatten)) Time TimedRun::run(Time start) {
  events_.reset(waves_.size(), cycle_of(start));
  last_retired_ = start;
  for (uint32_t slot = 0; slot < groups_.size(); ++slot) start_workgroup(slot, start);
  while (const auto woken = events_.pop()) {
    if (const auto next = events_.likely_next()) prefetch(*next);
    // Waves that are released together share one event.
    for (uint32_t id = *woken; id != kNone; id = next_released_) {
      Wave& wave = waves_[id];
      next_released_ = kNone;
      if (wave.state == State::kReleased) {
        wave.state = State::kRunning;
        next_released_ = wave.next_waiting;
      }
      resume(id);
    }
  }
  dispatcher_.report();
  return last_retired_;
}

__attribute__((noinline)) void TimedRun::start_workgroup(uint32_t slot, Time now) {
  Group& group = groups_[slot];
  const auto workgroup = dispatcher_.next_workgroup(group.requester.die);
  if (!workgroup) return;
  const Time start =
      launchers_[group.requester.die].book(now, from_cycles(machine_.workgroup_start_cycles));
  const uint32_t first_wave_slot = dispatcher_.slots()[slot].rank * waves_per_slot_;
  for (const Stream& stream : program_.streams(*workgroup)) {
    for (uint32_t i = 0; i < stream.num_waves; ++i, ++group.live_waves) {
      const uint32_t id = slot * waves_per_slot_ + group.live_waves;
      const uint32_t simd = (first_wave_slot + group.live_waves) % machine_.cu.simds;
      Wave& wave = waves_[id] = {};
      wave.cursor = Cursor(program_.ops(stream));
      wave.group = slot;
      wave.time = start;
      wave.index_in_stream = static_cast<uint8_t>(i);
      wave.simd = static_cast<uint8_t>(simd);
      std::fill_n(&data_history(id, 0), history_length_, 0);
      wake(id);
    }
  }
}

void TimedRun::prefetch(uint32_t id) const { __builtin_prefetch(&waves_[id]); }

void TimedRun::resume(uint32_t id) {
  dispatcher_.poll(1);
  Wave& wave = waves_[id];
  Cursor::prefetch(wave.cursor.position(), 3);
  if (wave.state == State::kRetiring) {
    last_retired_ = std::max(last_retired_, wave.time);
    dispatcher_.finish_workgroup();
    return start_workgroup(wave.group, wave.time);
  }
  for (; !wave.cursor.at_end(); wave.cursor.advance()) {
    const Op& op = wave.cursor.op();
    switch (op.kind) {
      case OpKind::kAccess:
        if (!access(id)) return;
        break;
      case OpKind::kCompute:
        if (!compute(id, work_costs_[op.argument])) return;
        break;
      case OpKind::kWait:
        wait_for_data(id, std::min(op.argument, kMaxOutstandingOps));
        if (!compute_assumed(id)) return;
        break;
      case OpKind::kBarrier:
        wave.cursor.advance();
        return reach_barrier(id);
      default:
        dispatcher_.poll(1);
    }
  }
  wait_for_data(id, 0);
  if (compute_assumed(id)) end_wave(id);
}

void TimedRun::wake(uint32_t id) {
  if (waves_[id].time >= kTimeLimit) {
    throw LimitError(
        "the run passes 2^46 simulated cycles; check the FLOPs and the machine's rates");
  }
  events_.push(id, cycle_of(waves_[id].time));
}

bool TimedRun::catch_up(uint32_t id) {
  if (cycle_of(waves_[id].time) <= events_.cycle()) return true;
  wake(id);
  return false;
}

void TimedRun::enqueue(uint32_t id, uint32_t& first, uint32_t& last) {
  (first == kNone ? first : waves_[last].next_waiting) = id;
  last = id;
  waves_[id].next_waiting = kNone;
}

bool TimedRun::has_record(const Wave& wave) const {
  const auto tile = program_.tile(wave.cursor.op().argument);
  return wave.record < tile.size() && tile[wave.record].wave == wave.index_in_stream;
}

bool TimedRun::access(uint32_t id) {
  Wave& wave = waves_[id];
  Pipeline& pipeline = pipelines_[groups_[wave.group].requester.cu];
  if (wave.state == State::kRunning) {
    const auto tile = program_.tile(wave.cursor.op().argument);
    const auto first =
        std::ranges::lower_bound(tile, uint32_t{wave.index_in_stream}, {}, &TileRecord::wave);
    wave.record = static_cast<uint32_t>(first - tile.begin());
    if (!has_record(wave)) return end_access(id), true;
    if (!catch_up(id)) return false;
    wave.state = State::kIssuing;
    if (std::exchange(pipeline.taken, true)) {
      enqueue(id, pipeline.first_waiting, pipeline.last_waiting);
      return false;
    }
    // The waves that were released with it get to queue behind it first.
    if (next_released_ != kNone) return wake(id), false;
  }

  while (has_record(wave)) {
    stall_until(pipeline.free_at, wave.time, stalls_.memory_issue);
    if (!catch_up(id)) return false;
    issue(id, pipeline);
  }
  wave.state = State::kRunning;
  end_access(id);
  const uint32_t next = pipeline.first_waiting;
  pipeline.taken = next != kNone;
  if (pipeline.taken) {
    pipeline.first_waiting = waves_[next].next_waiting;
    stall_until(pipeline.free_at, waves_[next].time, stalls_.memory_issue);
    wake(next);
  }
  return true;
}

// Sends one batch: the wave's next records, then those of waves behind it at the same instruction.
void TimedRun::issue(uint32_t id, Pipeline& pipeline) {
  const Wave& leader = waves_[id];
  const Op& op = leader.cursor.op();
  const auto tile = program_.tile(op.argument);
  MemorySystem::Access access(memory_, groups_[leader.group].requester, op,
                              program_.address(op, leader.cursor.iteration()), leader.time);
  std::array<uint32_t, kMaxLanes> members;  // each adds a line or more
  size_t count = 0;
  for (uint32_t member = id, next = pipeline.first_waiting; member != kNone; member = next) {
    Wave& wave = waves_[member];
    if (!wave.cursor.is_level_with(leader.cursor)) break;
    const uint32_t first_record = wave.record;
    while (has_record(wave) && access.add(tile[wave.record])) ++wave.record;
    wave.unpaid_records += wave.record - first_record;
    if (wave.record != first_record) members[count++] = member;
    if (has_record(wave)) break;
    if (member != id) next = wave.next_waiting;
  }

  const auto issued = access.finish();
  pipeline.free_at = issued.accepted;
  uint32_t first_done = kNone, last_done = kNone;
  for (const uint32_t member : std::span(members).first(count)) {
    Wave& wave = waves_[member];
    wave.accesses_at = std::max(wave.accesses_at, issued.done);
    if (reads(program_.site(op).operation)) wave.data_at = std::max(wave.data_at, issued.done);
    if (member == id || has_record(wave)) continue;
    pipeline.first_waiting = wave.next_waiting;
    stall_until(leader.time, wave.time, stalls_.memory_issue);
    end_access(member);
    wave.cursor.advance();
    wave.state = State::kReleased;
    enqueue(member, first_done, last_done);
  }
  if (first_done != kNone) wake(first_done);
}

void TimedRun::end_access(uint32_t id) {
  Wave& wave = waves_[id];
  if (history_length_ > 1 && reads(program_.site(wave.cursor.op()).operation)) {
    data_history(id, wave.reading_ops++) = wave.data_at;
  }
}

bool TimedRun::compute(uint32_t id, const Cost& cost) {
  if (!catch_up(id)) return false;
  Wave& wave = waves_[id];
  const Time end = units_.execute(groups_[wave.group].requester.cu, wave.simd, cost, wave.time);
  wave.time += cost.total();
  stall_until(end, wave.time, stalls_.execution);
  return true;
}

bool TimedRun::compute_assumed(uint32_t id) {
  const uint32_t records = waves_[id].unpaid_records;
  if (record_cost_.total() == 0 || records == 0) return true;
  const auto scaled = [&](Time each) { return std::min(each, kTimeLimit / records) * records; };
  if (!compute(id, {scaled(record_cost_.vector), scaled(record_cost_.matrix)})) return false;
  waves_[id].unpaid_records = 0;
  return true;
}

void TimedRun::wait_for_data(uint32_t id, uint32_t outstanding_ops) {
  Wave& wave = waves_[id];
  const Time ready_at = outstanding_ops == 0
                            ? wave.data_at
                            : data_history(id, wave.reading_ops - outstanding_ops - 1);
  stall_until(ready_at, wave.time, stalls_.data);
}

void TimedRun::reach_barrier(uint32_t id) {
  Group& group = groups_[waves_[id].group];
  enqueue(id, group.first_at_barrier, group.last_at_barrier);
  ++group.waves_at_barrier;
  group.barrier_opens_at = std::max(group.barrier_opens_at, waves_[id].time);
  open_barrier_if_full(group);
}

void TimedRun::open_barrier_if_full(Group& group) {
  if (group.waves_at_barrier != group.live_waves) return;
  group.waves_at_barrier = 0;
  const uint32_t first = std::exchange(group.first_at_barrier, kNone);
  for (uint32_t id = first; id != kNone; id = waves_[id].next_waiting) {
    stall_until(group.barrier_opens_at, waves_[id].time, stalls_.barrier);
    waves_[id].state = State::kReleased;
  }
  wake(first);
}

void TimedRun::end_wave(uint32_t id) {
  Wave& wave = waves_[id];
  Group& group = groups_[wave.group];
  group.barrier_opens_at = std::max(group.barrier_opens_at, wave.time);
  stall_until(wave.accesses_at, wave.time, stalls_.data);
  group.ends_at = std::max(group.ends_at, wave.time);
  if (--group.live_waves != 0) return open_barrier_if_full(group);
  // The last wave carries the event that frees the slot.
  wave.time = group.ends_at;
  wave.state = State::kRetiring;
  wake(id);
}

}  // namespace numaloc::sim
