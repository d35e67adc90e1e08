#include "sim/cache.hpp"

#include "sim/observer.hpp"

namespace numaloc::sim {

CacheArray::CacheArray(const CacheSpec& spec, uint32_t instances, LineRange range, bool timed)
    : spec_(spec),
      line_service_(duration(1, spec.lines_per_cycle)),
      tags_(spec, instances, range, timed),
      queues_(instances, {Server(), MissSlots(spec.misses_in_flight)}) {}

// Calls visit(queues, count) for each instance that gets some of the batch's lines.
template <class Visit>
void Cache::for_each_instance(const Batch& batch, Visit&& visit) {
  if (role_.owner) {
    return visit(array_.queues_[batch.from.*role_.owner],
                 static_cast<uint32_t>(batch.lines.size()));
  }
  for (uint32_t home = 0; home < context_.partitions; ++home) {
    if (const uint32_t count = batch.homes->lines_at[home]) visit(array_.queues_[home], count);
  }
}

Timing Cache::serve(const Batch& batch) {
  return context_.timed ? serve_as<true>(batch) : serve_as<false>(batch);
}

template <bool kTimed>
Timing Cache::serve_as(const Batch& batch) {
  const bool is_copy = role_.policy == Policy::kCopy;
  const bool passes_through = writes(batch.operation) && role_.policy != Policy::kWriteBack;
  lookup_.lines = batch.lines;
  lookup_.homes = batch.homes;
  lookup_.instance = role_.owner ? batch.from.*role_.owner : 0;
  lookup_.allocates = !passes_through || role_.policy == Policy::kWriteThrough;
  lookup_.dirties = writes(batch.operation) && !passes_through;
  array_.written_ |= lookup_.dirties;
  const uint32_t fill = array_.tags_.look_up(lookup_);
  if (context_.observer) report(batch);

  const size_t misses = lookup_.num_misses, hits = batch.lines.size() - misses;
  const size_t sent = passes_through ? hits + misses : reads(batch.operation) ? misses : 0;
  LevelCounters& counters = context_.counters.operands[batch.operand].levels[role_.level];
  if (!(is_copy && passes_through)) counters.hits += hits;
  if (!is_copy) {
    counters.misses += misses;
    if (reads(batch.operation)) counters.fetches += sent;
    if (passes_through) counters.writes += sent;
  }

  const Time now = batch.now, latency = from_cycles(array_.spec_.latency_cycles);
  Timing timing = {std::max(now + latency, lookup_.hits_arrive_at), latency};
  if (sent != 0) {
    const Batch down = passes_through ? batch : misses_of(batch);
    Timing fetched = below_.serve(down);
    if constexpr (kTimed) {
      if (!is_copy) fetched.add_latency(latency);
      Time done = 0;
      for_each_instance(down, [&](CacheArray::Queues& queues, uint32_t count) {
        done = std::max(done, queues.slots.hold(count, fetched, now));
      });
      array_.tags_.set_arrival(fill, done);
      timing.join({done, fetched.latency});
    }
  }
  // A way is free once its old line has left, which is what holds back a stream of stores.
  if (lookup_.num_victims != 0) timing.wait_until(write_back_victims(batch).start());
  if constexpr (kTimed) {
    for_each_instance(batch, [&](CacheArray::Queues& queues, uint32_t count) {
      timing.wait_until(queues.port.book(now, array_.line_service_, count));
    });
  }
  return timing;
}

Batch Cache::misses_of(const Batch& batch) {
  const size_t count = lookup_.num_misses;
  if (count == batch.lines.size()) return batch.as(Operation::kRead);
  for (size_t i = 0; i < count; ++i) sent_lines_[i] = batch.lines[lookup_.misses[i]];
  if (batch.homes) {
    for (size_t i = 0; i < count; ++i) {
      sent_homes_.partitions[i] = batch.homes->partitions[lookup_.misses[i]];
      sent_homes_.frames[i] = batch.homes->frames[lookup_.misses[i]];
    }
    sent_homes_.count(count, context_.partitions);
  }
  return batch.with({sent_lines_.data(), count}, batch.homes ? &sent_homes_ : nullptr)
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
    const std::span<const Line> lines(lookup_.victims.data() + begin, end - begin);
    timing.join(write_back(lines, instance_of(begin), batch.from, batch.now));
  }
  return timing;
}

Timing Cache::write_back(std::span<const Line> lines, uint32_t instance, const Requester& from,
                         Time now) {
  const auto operand_of = [&](Line line) {
    return context_.operands.find(line << context_.line_shift, (line + 1) << context_.line_shift);
  };
  Stage& target = role_.victims_to ? *role_.victims_to : below_;
  Timing timing;
  while (!lines.empty()) {
    const uint32_t operand = operand_of(lines[0]);
    size_t count = 1;
    while (count < std::min(lines.size(), kMaxBatch) && operand_of(lines[count]) == operand)
      ++count;
    context_.counters.operands[operand].levels[role_.level].writes += count;
    if (role_.locator) role_.locator->locate(lines.first(count), instance, sent_homes_);
    const Homes* const homes = role_.locator ? &sent_homes_ : nullptr;
    timing.join(target.serve({lines.first(count), homes, Operation::kWrite, operand, from, now}));
    lines = lines.subspan(count);
  }
  return timing;
}

Time Cache::end_dispatch(std::span<const Requester> owners, Time now) {
  Time done = now;
  if (!array_.spec_.flushed) return done;
  for (uint32_t at = 0; at < owners.size(); ++at) {
    if (context_.observer) context_.observer->on_flush(role_.level, role_.first_instance + at);
    const std::vector<Line> dirty = array_.tags_.flush(at, array_.written_);
    done = std::max(done, write_back(dirty, at, owners[at], now).done);
  }
  array_.written_ = false;
  return done;
}

void Cache::report(const Batch& batch) const {
  context_.observer->on_lookups({role_.level,
                                 !role_.owner,
                                 role_.first_instance + lookup_.instance,
                                 batch.operand,
                                 lookup_.allocates,
                                 role_.policy == Policy::kCopy,
                                 batch.lines,
                                 batch.homes ? batch.homes->partitions.data() : nullptr,
                                 {lookup_.misses.data(), lookup_.num_misses}});
}

}  // namespace numaloc::sim
