#include "sim/cache.hpp"

#include <utility>

#include "sim/observer.hpp"

namespace numaloc::sim {

CacheArray::CacheArray(const CacheSpec& spec, uint32_t instances, LineRange range, bool timed)
    : spec_(spec),
      read_service_(duration(1, spec.lines_per_cycle)),
      write_service_(duration(1, spec.lines_per_cycle * spec.write_speed)),
      tags_(spec, instances, range, timed),
      queues_(instances, {Server(), MissSlots(spec.misses_in_flight)}),
      is_used_(instances) {}

// Calls visit(queues, count) for each instance that gets some of the batch's lines.
template <class Visit>
void Cache::for_each_instance(const Batch& batch, Visit&& visit) {
  if (role_.owner) {
    return visit(array_.queues_[batch.from.*role_.owner], batch.size());
  }
  CacheArray::Queues* const queues = array_.queues_.data();
  batch.homes->for_each(
      [&](uint32_t home, uint32_t count) { visit(queues[home], batch.weight(count)); });
}

Timing Cache::serve(const Batch& batch) {
  if (batch.is_plain()) {
    return context_.timed ? serve_as<true, true>(batch) : serve_as<false, true>(batch);
  }
  return context_.timed ? serve_as<true, false>(batch) : serve_as<false, false>(batch);
}

template <bool kTimed, bool kPlain>
Timing Cache::serve_as(const Batch& batch) {
  const CacheSpec& spec = array_.spec_;
  const Operation operation = kPlain ? Operation::kRead : batch.operation;
  const bool is_copy = role_.policy == Policy::kCopy, is_atomic = operation == Operation::kAtomic;
  const bool passes_by =
      is_atomic ? role_.passes_atomics
                : role_.level == kL1 && (batch.hints.skips_l1 || (!kTimed && context_.warming));
  // An atomic that reaches a cache at its home executes there.
  const bool keeps_write =
      role_.owner ? role_.policy == Policy::kWriteBack && !passes_by && !batch.hints.writes_through
                  : role_.policy == Policy::kWriteBack || is_atomic;
  const bool passes_through = writes(operation) && !keeps_write;
  Arrivals& arrivals = array_.tags_.arrivals();
  lookup_.batch = &batch;
  lookup_.is_warming = !kTimed && context_.warming;
  lookup_.instance = role_.owner ? batch.from.*role_.owner : 0;
  lookup_.allocates = !passes_by && (!passes_through || role_.policy == Policy::kWriteThrough);
  lookup_.dirties = writes(operation) && keeps_write;
  lookup_.fetches = reads(operation) && !passes_through;
  lookup_.evicts_first = lookup_.dirties && role_.level == kL2 && batch.hints.streams;
  const bool is_fill = kTimed && lookup_.allocates && lookup_.fetches;
  lookup_.fill = is_fill ? arrivals.next() : arrivals.arrived();
  passes_by ? pass_by(batch) : array_.tags_.look_up(lookup_);
  if (role_.owner) array_.is_used_[lookup_.instance] = true;
  // Without sectors, a line that was written and never fetched counts as a hit, as on AMD's chips.
  const bool counts_partial = spec.sectors > 1 || passes_by;
  if (context_.observer) report(batch, counts_partial);

  const size_t misses =
      batch.weight(lookup_.num_misses - (counts_partial ? 0 : lookup_.num_partial));
  const size_t hits = batch.size() - misses;
  const uint32_t sectors = batch.count_sectors(spec.sectors);
  LevelCounters& counters = context_.counters.rows[batch.row].levels[role_.level];
  if (!(is_copy && passes_through)) counters.hits += hits, counters.served += sectors;
  if (!is_copy) counters.misses += misses;

  const Stretch stretch = role_.level == kLlc ? Stretch() : context_.clock.stretch();
  const Time now = batch.now, latency = stretch(from_cycles(spec.latency_cycles));
  Timing timing = {std::max(now + latency, lookup_.hits_arrive_at), latency};
  if (passes_through || (lookup_.fetches && lookup_.num_misses != 0)) {
    const Batch down = passes_through ? batch : misses_of(batch);
    const uint32_t sent = down.count_sectors(spec.sectors);
    if (!is_copy && reads(operation)) counters.fetches += sent;
    if (!is_copy && passes_through) counters.writes += sent;
    if (is_copy && !passes_through) counters.served -= sent;  // the home counts those
    if (is_fill) arrivals.open(now);
    Timing fetched = below_.serve(down);
    if constexpr (kTimed) {
      if (!is_copy) fetched.add_latency(latency);
      Time done = 0;
      for_each_instance(down, [&](CacheArray::Queues& queues, uint32_t count) {
        done = std::max(done, queues.slots.hold(count, fetched, now));
      });
      if (is_fill) arrivals.set(lookup_.fill, done);
      timing.join({done, fetched.latency});
    }
  }
  // A way is free once its old line has left, which is what holds back a stream of stores.
  if (lookup_.num_victims != 0) timing.wait_until(write_back_victims(batch).start());
  if constexpr (kTimed) {
    if (role_.level == kL2) context_.clock.activity.l2 += sectors;
    const uint32_t charged =
        spec.least_sectors == 1 ? sectors : batch.count_sectors(spec.sectors, spec.least_sectors);
    const Time whole =
        operation == Operation::kWrite ? array_.write_service_ : array_.read_service_;
    const Time service = batch.service(stretch(whole), charged, spec.sectors);
    for_each_instance(batch, [&](CacheArray::Queues& queues, uint32_t count) {
      timing.wait_until(queues.port.book(now, service, count));
    });
  }
  return timing;
}

void Cache::pass_by(const Batch& batch) {
  lookup_.num_misses = batch.lines.size();
  lookup_.num_partial = lookup_.num_victims = lookup_.hits_arrive_at = 0;
  if (!context_.observer) return;
  for (size_t i = 0; i < batch.lines.size(); ++i) {
    lookup_.misses[i] = static_cast<uint16_t>(i + kPartial);
  }
}

Batch Cache::misses_of(const Batch& batch) {
  const size_t count = lookup_.num_misses;
  if (count == batch.lines.size() && lookup_.num_partial == 0) return batch.as(Operation::kRead);
  if (lookup_.num_partial == batch.lines.size()) {  // as for the second halves of lines
    const Sectors* const missed =
        array_.spec_.sectors > 1 ? lookup_.missed_sectors.data() : nullptr;
    return batch.with(batch.lines, missed, batch.homes).as(Operation::kRead);
  }
  const auto index = [&](size_t miss) { return lookup_.misses[miss] % kPartial; };
  for (size_t i = 0; i < count; ++i) sent_lines_[i] = batch.lines[index(i)];
  const bool has_sectors = batch.sectors || (lookup_.num_partial != 0 && array_.spec_.sectors > 1);
  const auto whole = static_cast<Sectors>((1 << array_.spec_.sectors) - 1);
  for (size_t i = 0; has_sectors && i < count; ++i) {
    const Sectors asked = batch.sectors ? batch.sectors[index(i)] : whole;
    sent_sectors_[i] = lookup_.misses[i] >= kPartial ? lookup_.missed_sectors[i] : asked;
  }
  if (batch.homes) {
    for (size_t i = 0; i < count; ++i) {
      sent_homes_.partitions[i] = batch.homes->partitions[index(i)];
      sent_homes_.frames[i] = batch.homes->frames[index(i)];
    }
    sent_homes_.count(count, context_.partitions);
  }
  return batch
      .with({sent_lines_.data(), count}, has_sectors ? sent_sectors_.data() : nullptr,
            batch.homes ? &sent_homes_ : nullptr)
      .as(Operation::kRead);
}

Timing Cache::write_back_victims(const Batch& batch) {
  const auto instance_of = [&](size_t victim) {
    return batch.homes ? batch.homes->partitions[lookup_.evictors[victim]] : lookup_.instance;
  };
  Timing timing;
  for (size_t begin = 0, end; begin < lookup_.num_victims; begin = end) {
    for (end = begin + 1; end < lookup_.num_victims && instance_of(end) == instance_of(begin);)
      ++end;
    timing.join(write_back({lookup_.victims.data() + begin, end - begin},
                           lookup_.victim_sectors.data() + begin, instance_of(begin), batch.from,
                           batch.now));
  }
  return timing;
}

Timing Cache::write_back(std::span<const Line> lines, const Sectors* sectors, uint32_t instance,
                         const Requester& from, Time now) {
  const OperandMap& operands = context_.operands;
  const uint32_t shift = context_.line_shift;
  const auto owner = [&](Line line) { return operands.find(line << shift, (line + 1) << shift); };
  Stage& target = role_.victims_to ? *role_.victims_to : below_;
  // Others can get into a sampled cache, but the sample already stands for their writes.
  const auto counts = [&](Line line) {
    return context_.line_halvings == 0 || stands_for_group(line);
  };
  Timing timing;
  while (!lines.empty()) {
    if (!counts(lines[0])) {
      lines = lines.subspan(1), ++sectors;
      continue;
    }
    const uint32_t operand = owner(lines[0]);
    size_t count = 1;
    while (count < std::min(lines.size(), kMaxBatch) && counts(lines[count]) &&
           (operands.covers(operand, lines[count] << shift, (lines[count] + 1) << shift) ||
            owner(lines[count]) == operand))
      ++count;
    if (role_.locator) role_.locator->locate(lines.first(count), instance, sent_homes_);
    const Batch batch = {lines.first(count),
                         array_.spec_.sectors > 1 ? sectors : nullptr,
                         role_.locator ? &sent_homes_ : nullptr,
                         from,
                         now,
                         row_of(operand, true),
                         Operation::kWrite,
                         {},
                         0,
                         Weight(1 << context_.line_halvings, 1)};
    context_.counters.rows[batch.row].levels[role_.level].writes +=
        batch.count_sectors(array_.spec_.sectors);
    timing.join(target.serve(batch));
    lines = lines.subspan(count);
    sectors += count;
  }
  return timing;
}

Time Cache::clean(std::span<const Requester> owners, Time now, bool empties) {
  Time done = now;
  for (uint32_t at = 0; at < owners.size(); ++at) {
    if (empties && context_.observer && !context_.warming) {
      context_.observer->on_flush(role_.level, role_.first_instance + at);
    }
    if (role_.owner && !array_.is_used_[at]) continue;
    const DirtyLines dirty = array_.tags_.clean(at);
    done = std::max(done, write_back(dirty.lines, dirty.sectors.data(), at, owners[at], now).done);
    if (empties) array_.tags_.empty(at), array_.is_used_[at] = false;
  }
  return done;
}

void Cache::report(const Batch& batch, bool counts_partial) const {
  context_.observer->on_lookups({role_.level,
                                 !role_.owner,
                                 role_.first_instance + lookup_.instance,
                                 operand_of(batch.row),
                                 lookup_.allocates,
                                 role_.policy == Policy::kCopy,
                                 context_.warming,
                                 counts_partial,
                                 array_.tags_.lines_in_use(),
                                 array_.tags_.line_halvings(),
                                 batch.lines,
                                 batch.homes ? batch.homes->partitions.data() : nullptr,
                                 {lookup_.misses.data(), lookup_.num_misses}});
}

}  // namespace numaloc::sim
