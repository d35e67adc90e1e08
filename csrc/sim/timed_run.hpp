// Runs a dispatch in simulated time. Each wave is an actor that issues, waits and computes.
//
// A wave keeps its own clock, and runs ahead through whatever involves no shared resource. Before
// it books one, it sleeps until the machine has caught up, so that bookings are in time order.
#pragma once

#include "sim/dispatcher.hpp"
#include "sim/event_queue.hpp"
#include "sim/execution.hpp"
#include "sim/memory_system.hpp"

namespace numaloc::sim {

class TimedRun {
 public:
  TimedRun(const MachineSpec& machine, const ScheduledDispatch& dispatch, Dispatcher& dispatcher,
           MemorySystem& memory, EventQueue& events);

  // Returns when the last workgroup has retired.
  Time run(Time start);

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  enum class State : uint8_t { kRunning, kReleased, kIssuing, kRetiring };

  // One line of the host's cache, since thousands of waves take turns.
  struct alignas(64) Wave {
    [[no_unique_address]] Cursor cursor;
    uint32_t group = 0;
    Time time = 0;
    Time data_at = 0;      // when all its loads so far have their data
    Time accesses_at = 0;  // when all its accesses so far are done
    uint32_t record = 0;   // while it issues, the next one in the access's tile
    uint32_t unpaid_records = 0;
    uint32_t next_waiting = kNone;  // in its pipeline's or its barrier's list
    uint8_t index_in_stream = 0, simd = 0;
    uint8_t reading_ops = 0;  // may wrap, as the history's length divides 256
    State state = State::kRunning;
  };

  // The workgroup in a slot.
  struct Group {
    Requester requester;
    uint32_t live_waves = 0, waves_at_barrier = 0;
    uint32_t first_at_barrier = kNone, last_at_barrier = kNone;
    Time barrier_opens_at = 0, ends_at = 0;
  };

  // A compute unit issues one access at a time, and other waves wait their turn.
  struct Pipeline {
    Time free_at = 0;
    bool taken = false;
    uint32_t first_waiting = kNone, last_waiting = kNone;
  };

  void start_workgroup(uint32_t slot, Time now);
  void prefetch(uint32_t id) const;
  void resume(uint32_t id);
  // These return false if the wave has to stop for now.
  bool catch_up(uint32_t id);
  bool access(uint32_t id);
  bool compute(uint32_t id, const Cost& cost);
  bool compute_assumed(uint32_t id);

  bool has_record(const Wave& wave) const;
  void issue(uint32_t id, Pipeline& pipeline);
  void end_access(uint32_t id);
  void wait_for_data(uint32_t id, uint32_t outstanding_ops);
  void reach_barrier(uint32_t id);
  void open_barrier_if_full(Group& group);
  void end_wave(uint32_t id);
  void wake(uint32_t id);
  void enqueue(uint32_t id, uint32_t& first, uint32_t& last);
  Time& data_history(uint32_t id, uint32_t reading_op) {
    return data_history_[size_t{id} * history_length_ + (reading_op & (history_length_ - 1))];
  }

  const MachineSpec& machine_;
  const Program& program_;
  Dispatcher& dispatcher_;
  MemorySystem& memory_;
  EventQueue& events_;
  Stalls& stalls_;
  ExecutionUnits units_;
  std::vector<Cost> work_costs_;
  Cost record_cost_;
  uint32_t waves_per_slot_ = 1;
  uint32_t history_length_ = 1;
  std::vector<Wave> waves_;
  std::vector<Time> data_history_;  // by wave, its `data_at` after each of its latest reading ops
  std::vector<Group> groups_;
  std::vector<Pipeline> pipelines_;
  std::vector<Server> launchers_;  // by die
  Time last_retired_ = 0;
  uint32_t next_released_ = kNone;  // the wave that shares the running one's event
};

}  // namespace numaloc::sim
