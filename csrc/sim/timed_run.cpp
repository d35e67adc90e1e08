#include "sim/timed_run.hpp"

#include "sim/access.hpp"

namespace numaloc::sim {
namespace {

constexpr int64_t kScoutedEvents = 16;

void stall_until(Time time, Time& clock, double& stalled) {
  const Time later = std::max(time, clock);
  stalled += static_cast<double>(static_cast<int64_t>(later - clock));
  clock = later;
}

}  // namespace

__attribute__((flatten)) bool TimedRun::run_until(uint64_t cycle) {
  while (events_.cycle() < cycle) {
    const auto woken = events_.pop();
    if (!woken) return dispatcher_.report(), false;
    dispatcher_.poll(1);
    clock_.tick(events_.cycle());
    for (uint32_t id; (id = events_.scout(kScoutedEvents)) != kNone;) prefetch(id);
    const uint32_t slot = slot_of(*woken);
    Group& group = groups_[slot];
    uint32_t id = *woken;
    if (group.waves_at_barrier == group.live_waves) {
      group.live_waves == 0 ? retire(slot) : leave_barrier(slot, group);
      id = take_ready();
    }
    for (; id != kNone; id = take_ready()) resume(gang_of(id, group));
  }
  return true;
}

// Thousands of waves take turns, so each has left the host's cache by its next one. What it needs
// is fetched in three steps, since each step finds the addresses of the next.
void TimedRun::prefetch(uint32_t id) {
  const auto earlier = [&](uint32_t events) {
    return scouted_[(num_scouted_ - events) % scouted_.size()];
  };
  const uint32_t slot = slot_of(id);
  if (std::exchange(scouted_slot_, slot) == slot) return;
  scouted_[++num_scouted_ % scouted_.size()] = id;
  prefetch_bytes(&waves_[first_wave(slot)], std::min(waves_per_slot_, 8u) * sizeof(Wave));
  prefetch_bytes(&groups_[slot], sizeof(Group));

  waves_[earlier(2)].cursor.prefetch(4);
  const uint32_t cu = groups_[slot_of(earlier(2))].requester.cu;
  units_.prefetch(cu);
  memory_.l1s().prefetch_queues(cu);

  const Wave& soon = waves_[earlier(4)];
  if (soon.cursor.at_end()) return;
  if (const OpKind kind = soon.cursor.op().kind;
      kind == OpKind::kAccess || kind == OpKind::kEndLoop) {
    memory_.l1s().prefetch(groups_[slot_of(earlier(4))].requester.cu);
  }
}

uint32_t TimedRun::take_ready() {
  const uint32_t id = ready_.first;
  if (id != kNone) ready_.drop_first(waves_[id]);
  return id;
}

void TimedRun::pass_loop_edge(Gang gang) {
  const auto& [id, first, group] = gang;
  if (!is_first(id)) return;
  if (first.cursor.op().kind == OpKind::kLoop) {
    set_pace(group, first.cursor.position() - group.first_op + 1);
  }
  if (steps_) steps_->end_step(slot_of(id), first.time, std::exchange(group.waits, {}));
}

void TimedRun::split(Gang gang, uint32_t kept, GangList& others) {
  Wave& next = gang.waves()[kept];
  next.cursor = gang.first.cursor;
  next.record = gang.first.record;
  next.state = gang.first.state;
  next.gang_size = static_cast<uint8_t>(gang.size() - kept);
  gang.first.gang_size = static_cast<uint8_t>(kept);
  others.prepend(gang.id + kept, next);
}

void TimedRun::resume(Gang gang) {
  Cursor& cursor = gang.first.cursor;
  while (!cursor.at_end()) {
    const Op& op = cursor.op();
    switch (op.kind) {
      case OpKind::kAccess:
        if (!access(gang)) return;
        break;
      case OpKind::kCompute:
        if (!compute(gang, work_costs_[op.argument])) return;
        break;
      case OpKind::kWait:
        wait_for_data(gang, std::min(op.argument, kMaxOutstandingOps));
        if (!compute_assumed(gang)) return;
        break;
      case OpKind::kBarrier:
        cursor.step();
        gang.group.waves_at_barrier += gang.size();
        hold_barrier(gang);
        return open_barrier_if_full(gang);
      default:
        dispatcher_.poll(1);
        pass_loop_edge(gang);
        cursor.advance();
        continue;
    }
    cursor.step();
  }
  wait_for_data(gang, 0);
  if (compute_assumed(gang)) end_waves(gang);
}

void TimedRun::wake(uint32_t id, Time time) {
  if (time >= kTimeLimit) {
    throw LimitError(
        "the run passes 2^46 simulated cycles; check the FLOPs and the machine's rates");
  }
  events_.push(id, cycle_of(time));
}

bool TimedRun::catch_up(Gang gang) {
  const uint64_t now = events_.cycle();
  const auto due = [now](const Wave& wave) { return std::max(cycle_of(wave.time), now); };
  const uint64_t cycle = due(gang.first);
  uint32_t together = 1;
  while (together < gang.size() && due(gang.waves()[together]) == cycle) ++together;
  if (together < gang.size()) split(gang, together, ready_);
  if (cycle != now) wake(gang.id, gang.first.time);
  return cycle == now;
}

// Splits the gang where waves with records meet waves with none. Returns whether it has some.
bool TimedRun::find_records(Gang gang) {
  const auto tile = program_.tile(gang.first.cursor.op().argument);
  const uint32_t index = gang.first.index_in_stream;
  if (tile.back().wave < index) return false;
  // Most tiles have as many records for each wave.
  const auto guess = [&](uint32_t wave) { return tile.size() * wave >> slot_shift_; };
  const auto search = [&](uint32_t wave) {
    return std::ranges::lower_bound(tile, wave, {}, &TileRecord::wave);
  };
  const auto has_records = [&](uint32_t wave) {
    return tile[guess(wave)].wave == wave ||
           (wave <= tile.back().wave && search(wave)->wave == wave);
  };
  size_t first = guess(index);
  if (tile[first].wave != index || (first != 0 && tile[first - 1].wave == index)) {
    first = search(index) - tile.begin();
  }
  gang.first.record = static_cast<uint32_t>(first);
  uint32_t alike = tile[first].wave - index;
  const bool has_some = alike == 0;
  while (has_some && ++alike < gang.size() && has_records(index + alike)) continue;
  if (alike < gang.size()) split(gang, alike, ready_);
  return has_some;
}

bool TimedRun::access(Gang gang) {
  const auto& [id, first, group] = gang;
  Pipeline& pipeline = pipelines_[group.requester.cu];
  if (first.state == State::kRunning) {
    if (!find_records(gang)) {
      return end_access(gang, program_.site(first.cursor.op()).operation), true;
    }
    if (!catch_up(gang)) return false;
    first.state = State::kIssuing;
    pipeline.queue.append(id, first);
    if (pipeline.queue.first != id) return false;
    stall_until(pipeline.free_at, first.time, stalls_.memory_issue);
    // The waves that go on with it get to queue behind it first.
    if (cycle_of(first.time) > events_.cycle() || !ready_.empty()) {
      return wake(id, first.time), false;
    }
  }
  issue(gang, pipeline);
  if (pipeline.queue.empty()) return false;
  Wave& next = waves_[pipeline.queue.first];
  stall_until(pipeline.free_at, next.time, stalls_.memory_issue);
  return wake(pipeline.queue.first, next.time), false;
}

// Sends one batch: the gang's next records, then those of gangs behind it at the same instruction.
void TimedRun::issue(Gang gang, Pipeline& pipeline) {
  Group& group = gang.group;
  const Cursor cursor = gang.first.cursor;
  const Time now = gang.first.time;
  const Op& op = cursor.op();
  const auto tile = program_.tile(op.argument);
  MemorySystem::Access access(memory_, group.requester, op,
                              program_.address(op, cursor.iteration()), now);
  size_t members = 0;
  for (uint32_t id = gang.id; id != kNone;) {
    Wave& first = waves_[id];
    if (!first.cursor.is_level_with(cursor)) break;
    const uint32_t past = first.index_in_stream + first.gang_size;
    uint32_t record = first.record;
    bool has_records = true;
    while (has_records && access.add(tile[record])) {
      has_records = ++record < tile.size() && tile[record].wave < past;
    }
    members += record != first.record;
    if (record_cost_.alone != 0) {
      for (const TileRecord& each : tile.subspan(first.record, record - first.record)) {
        ++(&first)[each.wave - first.index_in_stream].unpaid_records;
      }
    }
    first.record = record;
    id = has_records ? kNone : first.next_waiting;
  }

  const auto issued = access.finish();
  pipeline.free_at = issued.accepted;
  const Site& site = program_.site(op);
  const Time data_at = reads(site.operation) && site.result_used != Known::kNo ? issued.done : 0;
  const Time holds_until = machine_.cu.waits_for_stores ? issued.done : issued.accepted;
  group.ends_at = std::max(group.ends_at, holds_until);
  last_retired_ = std::max(last_retired_, issued.done);
  if (steps_ && machine_.cu.load_overlap < 1) group.waits.set_pace |= issued.waited_for_misses;
  const uint32_t copied_bytes = site.to_lds == Known::kYes ? issued.bytes : 0;
  group.lds_copy += units_.copy_time(copied_bytes);
  clock_.activity.compute_pj += units_.pass_access(group.requester.cu, issued.lines, issued.filled,
                                                   copied_bytes, clock_.stretch());

  // A batch of sampled lines may stand for several, and holds its waves until the last would begin.
  Time last_begins = now;
  if (issued.lines > kMaxLanes && memory_.line_halvings() != 0)
    last_begins += (issued.accepted - now) * (issued.lines - kMaxLanes) / issued.lines;
  // The waves that have no record left go on, in as few gangs as they can.
  uint32_t begin = 0, end = 0;
  const auto go_on = [&] {
    if (begin == end) return;
    Wave& first = waves_[begin];
    first.gang_size = static_cast<uint8_t>(end - begin);
    first.state = State::kRunning;
    first.cursor.step();
    ready_.append(begin, first);
  };
  for (; members != 0; --members) {
    const Gang member = gang_of(pipeline.queue.first, group);
    const uint32_t record = member.first.record, index = member.first.index_in_stream;
    for (Wave& wave : member.waves().first(tile[record - 1].wave - index + 1)) {
      wave.data_at = std::max(wave.data_at, data_at);
    }
    const uint32_t done = record == tile.size() ? member.size() : tile[record].wave - index;
    if (done == 0) break;
    pipeline.queue.drop_first(member.first);
    if (done < member.size()) split(member, done, pipeline.queue);
    for (Wave& wave : member.waves()) stall_until(last_begins, wave.time, stalls_.memory_issue);
    end_access(member, site.operation);
    if (member.id + member.size() == begin) {
      begin = member.id;
      continue;
    }
    if (member.id != end || begin == end) go_on(), begin = member.id;
    end = member.id + member.size();
  }
  go_on();
}

void TimedRun::end_access(Gang gang, Operation operation) {
  if (history_length_ > 1 && reads(operation)) {
    for (uint32_t id = gang.id; Wave& wave : gang.waves()) {
      data_history(id++, wave.reading_ops++) = wave.data_at;
    }
  }
  if (!writes(operation)) return;
  for (Wave& wave : gang.waves()) wave.computes_from = wave.time;
}

bool TimedRun::compute(Gang gang, const Cost& nominal) {
  if (!catch_up(gang)) return false;
  Group& group = gang.group;
  const bool is_async = nominal.is_async && gang.first.cursor.will_loop_again();
  const Cost cost = nominal.stretched(clock_.stretch() * group.pace);
  const Time holds_wave = is_async ? cost.issue : cost.alone;
  const bool reports_waits = steps_ && is_first(gang.id);
  if (reports_waits) group.waits.vector_work += cost.vector;
  units_.count(cost, gang.size());
  double stalled = 0;
  for (Wave& wave : gang.waves()) {
    // Compilers place loads among the products, which hides some of their time to issue.
    const Time from = wave.time - load_overlap_(wave.time - wave.computes_from);
    wave.computes_from =
        units_.execute(group.requester.cu, wave.simd, cost, from, group.queueing, is_async);
    const Time begin = wave.computes_from - (is_async ? 0 : cost.alone);
    clock_.draw(cost.energy_pj, begin, begin + cost.alone);
    if (reports_waits && &wave == &gang.first)
      group.waits.set_pace |= wave.computes_from < wave.time;
    wave.time = std::max(wave.time, from + holds_wave);
    stall_until(wave.computes_from, wave.time, stalled);
  }
  stalls_.execution += stalled;
  return true;
}

bool TimedRun::compute_assumed(Gang gang) {
  if (record_cost_.alone == 0) return true;
  if (gang.size() > 1) split(gang, 1, ready_);  // each has its own number of records
  const uint32_t records = gang.first.unpaid_records;
  if (records == 0) return true;
  Cost cost = record_cost_;
  for (Time* each : {&cost.vector, &cost.matrix, &cost.alone}) {
    *each = std::min(*each, kTimeLimit / records) * records;
  }
  cost.energy_pj *= records;
  if (!compute(gang, cost)) return false;
  gang.first.unpaid_records = 0;
  return true;
}

void TimedRun::wait_for_data(Gang gang, uint32_t outstanding_ops) {
  const auto ready_at = [&](uint32_t id, const Wave& wave) {
    return outstanding_ops == 0 ? wave.data_at
                                : data_history(id, wave.reading_ops - outstanding_ops - 1);
  };
  if (steps_ && is_first(gang.id)) {
    const Time time = ready_at(gang.id, gang.first);
    gang.group.waits.set_pace |= time > gang.first.computes_from;
    gang.group.waits.for_data += time - std::min(time, gang.first.time);
  }
  double stalled = 0;
  for (uint32_t id = gang.id; Wave& wave : gang.waves()) {
    const Time time = ready_at(id++, wave);
    wave.computes_from = std::max(wave.computes_from, time);
    stall_until(time, wave.time, stalled);
  }
  stalls_.data += stalled;
}

void TimedRun::hold_barrier(Gang gang) {
  Time opens_at = gang.group.barrier_opens_at, computes_from = gang.group.all_compute_from;
  for (const Wave& wave : gang.waves()) {
    opens_at = std::max(opens_at, wave.time);
    computes_from = std::max(computes_from, wave.computes_from);
  }
  gang.group.barrier_opens_at = opens_at;
  gang.group.all_compute_from = computes_from;
}

void TimedRun::open_barrier_if_full(Gang gang) {
  Group& group = gang.group;
  if (group.waves_at_barrier != group.live_waves) return;
  units_.pass_barrier(group.requester.cu, group.live_waves, clock_.stretch());
  const Time delay = from_cycles(machine_.cu.barrier_cycles) + std::exchange(group.lds_copy, 0);
  group.all_compute_from += clock_.stretch()(delay);
  group.barrier_opens_at = std::max(group.barrier_opens_at, group.all_compute_from);
  wake(first_wave(slot_of(gang.id)), group.barrier_opens_at);
}

// All the waves of a stream are at the same barrier, so each stream goes on as one gang.
void TimedRun::leave_barrier(uint32_t slot, Group& group) {
  group.waves_at_barrier = 0;
  const Time opens_at = group.barrier_opens_at, computes_from = group.all_compute_from;
  double stalled = 0;
  for (uint32_t id = first_wave(slot); Wave& wave : std::span(&waves_[id], group.num_waves)) {
    if (wave.state != State::kEnded) {
      if (wave.index_in_stream == 0) ready_.append(id, wave);
      ready_.last->gang_size = wave.index_in_stream + 1;
      stall_until(opens_at, wave.time, stalled);
      wave.computes_from = computes_from;
    }
    ++id;
  }
  stalls_.barrier += stalled;
}

void TimedRun::end_waves(Gang gang) {
  Group& group = gang.group;
  hold_barrier(gang);
  for (Wave& wave : gang.waves()) {
    wave.state = State::kEnded;
    group.ends_at = std::max(group.ends_at, wave.time);
  }
  if ((group.live_waves -= gang.size()) != 0) return open_barrier_if_full(gang);
  // The last wave is charged with the wait for the workgroup's accesses.
  stall_until(group.ends_at, gang.waves().back().time, stalls_.data);
  wake(gang.id, group.ends_at);
}

}  // namespace numaloc::sim
