// Runs a dispatch in simulated time. Each wave issues, waits and computes.
//
// A wave keeps its own clock, and runs ahead through whatever involves no shared resource. Before
// it books one, it sleeps until the machine has caught up, so that bookings are in time order.
//
// Neighbouring waves in lock-step run as one gang, which takes one event and one pass over the ops.
// It splits where their clocks or their records differ. A barrier or a common batch joins them.
#pragma once

#include <utility>

#include "sim/dispatcher.hpp"
#include "sim/event_queue.hpp"
#include "sim/execution.hpp"
#include "sim/jitter.hpp"
#include "sim/memory_system.hpp"
#include "sim/residents.hpp"
#include "sim/sampling/step_times.hpp"

namespace numaloc::sim {

class TimedRun {
 public:
  TimedRun(const MachineSpec& machine, const ScheduledDispatch& dispatch, Dispatcher& dispatcher,
           MemorySystem& memory, EventQueue& events, uint32_t seed);

  // `steps`, if given, is told of the workgroups' progress.
  void start(Time time, StepTimes* steps = nullptr);
  // Returns false once the last workgroup has retired.
  bool run_until(uint64_t cycle);

  // A slot's workgroup goes on from `step` after a delay. Past its end, the next one starts.
  struct Restart {
    uint32_t slot;
    Step step;
    Time delay;
    std::optional<Time> vector_delay = {};  // until its vector units are free
  };
  // Drops all that the waves are doing. Other slots stay empty.
  void restart(std::span<const Restart> restarts, const Residents& residents);

  Time now() const { return from_cycles(events_.cycle()); }
  Time last_retired() const { return last_retired_; }
  const Residents& residents() const { return residents_; }
  const Jitter& jitter() const { return jitter_; }

 private:
  static constexpr uint32_t kNone = EventQueue::kNone;
  // Hardware counts outstanding loads in six bits, so a wait for more waits for this many.
  static constexpr uint32_t kMaxOutstandingOps = 63;

  enum class State : uint8_t { kRunning, kIssuing, kEnded };

  // One line of the host's cache, since thousands of waves take turns.
  struct alignas(64) Wave {
    // Down to `state`, only the first of a gang is up to date. But each knows if it has ended.
    [[no_unique_address]] Cursor cursor;
    uint32_t next_waiting = kNone;  // in a GangList
    uint32_t record = 0;            // while it issues, the next one in the access's tile
    uint8_t gang_size = 0;
    State state = State::kRunning;

    uint8_t index_in_stream = 0, simd = 0;
    Time time = 0;
    Time data_at = 0;        // when all its loads so far have their data
    Time computes_from = 0;  // its time, but for loads that were slow to issue
    uint32_t unpaid_records = 0;
    uint8_t reading_ops = 0;  // may wrap, as the history's length divides 256
  };

  struct GangList {
    uint32_t first = kNone;
    Wave* last = nullptr;

    bool empty() const { return first == kNone; }
    void append(uint32_t id, Wave& wave) {
      *(empty() ? &first : &last->next_waiting) = id;
      last = &wave;
      wave.next_waiting = kNone;
    }
    void prepend(uint32_t id, Wave& wave) {
      if (empty()) last = &wave;
      wave.next_waiting = std::exchange(first, id);
    }
    void drop_first(const Wave& wave) { first = wave.next_waiting; }
  };

  // The workgroup in a slot.
  struct alignas(64) Group {
    Requester requester;
    uint32_t workgroup = 0;
    const Op* first_op = nullptr;
    Stretch pace = {}, queueing = {};
    Waits waits = {};  // in its current step
    uint32_t num_waves = 0, live_waves = 0, waves_at_barrier = 0;
    Time barrier_opens_at = 0, all_compute_from = 0, ends_at = 0;
    Time lds_copy = 0;  // that its loads need, where they reach LDS through registers
  };

  // A compute unit issues one access at a time: that of the first gang in its queue.
  struct Pipeline {
    Time free_at = 0;
    GangList queue = {};
  };

  // It has the id of its first wave.
  struct Gang {
    uint32_t id;
    Wave& first;
    Group& group;

    uint32_t size() const { return first.gang_size; }
    std::span<Wave> waves() const { return {&first, size()}; }
  };

  double compute_energy_pj() const;
  void start_workgroup(uint32_t slot, Time now);
  void add_waves(uint32_t slot, const Stream& stream, const Cursor& cursor, Time time);
  void set_pace(Group& group, size_t loop_position);
  void share_units(uint32_t slot);
  void retire(uint32_t slot);
  void prefetch(uint32_t id);
  void pass_loop_edge(Gang gang);
  uint32_t slot_of(uint32_t id) const { return id >> slot_shift_; }
  uint32_t first_wave(uint32_t slot) const { return slot << slot_shift_; }
  bool is_first(uint32_t id) const { return id == first_wave(slot_of(id)); }
  Gang gang_of(uint32_t id, Group& group) { return {id, waves_[id], group}; }
  // Leaves `kept` waves in the gang, and puts the others first in a list.
  static void split(Gang gang, uint32_t kept, GangList& others);
  uint32_t take_ready();
  void resume(Gang gang);
  // These return false if the gang has to stop for now. They may split it.
  bool catch_up(Gang gang);
  bool access(Gang gang);
  bool compute(Gang gang, const Cost& cost);
  bool compute_assumed(Gang gang);

  bool find_records(Gang gang);
  void issue(Gang gang, Pipeline& pipeline);
  void end_access(Gang gang, Operation operation);
  void wait_for_data(Gang gang, uint32_t outstanding_ops);
  static void hold_barrier(Gang gang);
  void open_barrier_if_full(Gang gang);
  void leave_barrier(uint32_t slot, Group& group);
  void end_waves(Gang gang);
  void wake(uint32_t id, Time time);
  Time& data_history(uint32_t id, uint32_t reading_op) {
    return data_history_[size_t{id} * history_length_ + (reading_op & (history_length_ - 1))];
  }

  const MachineSpec& machine_;
  const Program& program_;
  Dispatcher& dispatcher_;
  MemorySystem& memory_;
  EventQueue& events_;
  Stalls& stalls_;
  Clock& clock_;
  Jitter jitter_;
  Stretch load_overlap_;
  StepTimes* steps_ = nullptr;
  ExecutionUnits units_;
  std::vector<Cost> work_costs_;
  Cost record_cost_;
  uint32_t waves_per_slot_;
  int slot_shift_ = 0;  // a slot has a power of two of ids for its waves
  uint32_t history_length_ = 1;
  std::vector<Wave> waves_;
  std::vector<Time> data_history_;  // by wave, its `data_at` after each of its latest reading ops
  std::vector<Group> groups_;
  std::vector<Pipeline> pipelines_;
  Residents residents_;
  std::vector<Server> launchers_;         // by die
  std::array<uint32_t, 8> scouted_ = {};  // the latest waves to be prefetched
  uint32_t num_scouted_ = 0, scouted_slot_ = 0;
  Time last_retired_ = 0;
  GangList ready_;  // those of the running workgroup that go on in this event
};

}  // namespace numaloc::sim
