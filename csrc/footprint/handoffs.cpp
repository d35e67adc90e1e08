#include "footprint/handoffs.hpp"

#include "placement/placement.hpp"
#include "support/interner.hpp"

namespace numaloc {
namespace {

// Keeps all-to-all exchanges between irregular footprints from taking quadratic time.
constexpr uint64_t kPairVisitsPerEvent = 64;
constexpr uint64_t kFreePairVisits = uint64_t{1} << 24;

void find_bytes(const AccessMap& map, std::vector<Interval>& read, std::vector<Interval>& written,
                Progress& progress) {
  const auto extend = [](std::vector<Interval>& bytes, Interval range) {
    if (bytes.empty() || bytes.back().end != range.start) bytes.push_back(range);
    bytes.back().end = range.end;
  };
  int64_t readers = 0, writers = 0;
  map.sweep(
      progress,
      [&](uint32_t, Use before, Use after) {
        readers += after.reads() - before.reads();
        writers += after.writes() - before.writes();
      },
      [&](Interval range) {
        if (readers != 0) extend(read, range);
        if (writers != 0) extend(written, range);
      });
}

// Follows the classes that use memory in one direction, as the address rises.
class Cursor {
 public:
  Cursor(const AccessMap& map, bool (Use::*direction)() const)
      : events_(map.events()),
        direction_(direction),
        active_(map),
        is_active_(map.classes().size()) {}

  // Returns where the set of classes may change next.
  Address move_to(Address address) {
    for (; next_ < events_.size() && events_[next_].address <= address; ++next_) {
      const AccessMap::Event& event = events_[next_];
      const bool now = (event.use.*direction_)();
      active_.update(event.access_class, std::exchange(is_active_[event.access_class], now), now);
    }
    return next_ < events_.size() ? events_[next_].address : kAddressLimit;
  }
  const std::vector<uint32_t>& classes() const { return active_.classes(); }

 private:
  const std::vector<AccessMap::Event>& events_;
  bool (Use::*direction_)() const;
  ActiveClasses active_;
  std::vector<uint8_t> is_active_;
  size_t next_ = 0;
};

std::vector<Transfer> pair_classes(const AccessMap& producer, const AccessMap& consumer,
                                   std::span<const Interval> handed_over, Progress& progress) {
  Cursor writers(producer, &Use::writes), readers(consumer, &Use::reads);
  const uint64_t max_visits =
      kFreePairVisits + kPairVisitsPerEvent * (producer.events().size() + consumer.events().size());
  uint64_t visits = 0;
  Interner<uint64_t> known;
  std::vector<Transfer> pairs;
  for (Interval range : handed_over) {
    while (range.start < range.end) {
      const Address end =
          std::min({range.end, writers.move_to(range.start), readers.move_to(range.start)});
      const uint64_t pairs_here = writers.classes().size() * readers.classes().size();
      visits += pairs_here;
      if (visits > max_visits || pairs.size() + pairs_here > kFreePairVisits) return {};
      for (const uint32_t writer : writers.classes()) {
        for (const uint32_t reader : readers.classes()) {
          const uint32_t id = known.intern(uint64_t{writer} << 32 | reader);
          if (id == pairs.size()) pairs.push_back({writer, reader, 0});
          pairs[id].size_bytes += end - range.start;
        }
      }
      range.start = end;
      progress.advance();
    }
  }
  return pairs;
}

std::array<uint64_t, 2> least_and_most(std::vector<uint64_t> counts) {
  std::erase(counts, 0);
  return {std::ranges::min(counts), std::ranges::max(counts)};
}

}  // namespace

Exchange::Exchange(std::shared_ptr<const AccessMap> of, Progress& progress) : map(std::move(of)) {
  if (std::ranges::any_of(map->classes(), &AccessMap::AccessClass::written_bytes)) {
    find_bytes(*map, read, written, progress);
  }
}

std::vector<Handoff> WriteHistory::handoffs(const Exchange& exchange, Progress& progress) const {
  const auto& consumer = exchange.map;
  if (last_writers_.empty() || consumer->events().empty()) return {};
  // Most operands are inputs that nothing wrote, and their bounds say so without a sweep.
  const auto after = last_writers_.lower_bound(consumer->events().back().address);
  if (after == last_writers_.begin() ||
      std::prev(after)->second.end <= consumer->events().front().address) {
    return {};
  }

  const bool is_input = exchange.written.empty();
  std::vector<Interval> input, nothing;
  if (is_input) find_bytes(*consumer, input, nothing, progress);

  std::vector<Handoff> found;
  std::vector<std::vector<Interval>> ranges;
  std::map<const AccessMap*, size_t> index_of;
  for (const Interval& read : is_input ? input : exchange.read) {
    auto at = last_writers_.upper_bound(read.start);
    if (at != last_writers_.begin() && std::prev(at)->second.end > read.start) --at;
    for (; at != last_writers_.end() && at->first < read.end; ++at) {
      const Writer& writer = at->second;
      const size_t index = index_of.try_emplace(writer.map.get(), found.size()).first->second;
      if (index == found.size()) {
        found.push_back({writer.map, consumer, writer.dispatch, 0, {}});
        ranges.emplace_back();
      }
      const Interval part = {std::max(read.start, at->first), std::min(read.end, writer.end)};
      ranges[index].push_back(part);
      found[index].size_bytes += part.end - part.start;
    }
  }
  for (size_t index = 0; index < found.size(); ++index) {
    found[index].pairs = pair_classes(*found[index].producer, *consumer, ranges[index], progress);
  }
  return found;
}

void WriteHistory::record_writes(const Exchange& exchange, uint32_t dispatch) {
  const auto cut_at = [&](Address address) {
    const auto next = last_writers_.lower_bound(address);
    if (next == last_writers_.begin() || std::prev(next)->second.end <= address) return next;
    Writer& earlier = std::prev(next)->second;
    const auto tail = last_writers_.emplace_hint(next, address, earlier);
    earlier.end = address;
    return tail;
  };
  for (const Interval& written : exchange.written) {
    const auto last = cut_at(written.end);
    const auto next = last_writers_.erase(cut_at(written.start), last);
    last_writers_.emplace_hint(next, written.start, Writer{exchange.map, dispatch, written.end});
  }
}

HandoffSummary summarise(const Handoff& handoff, std::span<const uint32_t> producer_partitions,
                         std::span<const uint32_t> consumer_partitions) {
  const ClassGroups writers(*handoff.producer, producer_partitions, kMaxPartitions);
  const ClassGroups readers(*handoff.consumer, consumer_partitions, kMaxPartitions);
  std::vector<uint64_t> fan_in(handoff.consumer->classes().size());
  std::vector<uint64_t> fan_out(handoff.producer->classes().size());
  double all_bytes = 0, local_bytes = 0;
  for (const Transfer& pair : handoff.pairs) {
    fan_in[pair.consumer] += handoff.producer->members(pair.producer).size();
    fan_out[pair.producer] += handoff.consumer->members(pair.consumer).size();
    for (const auto& from : writers[pair.producer]) {
      for (const auto& to : readers[pair.consumer]) {
        const double bytes = static_cast<double>(pair.size_bytes) * from.members * to.members;
        all_bytes += bytes;
        if (from.group == to.group) local_bytes += bytes;
      }
    }
  }
  return {least_and_most(fan_in), least_and_most(fan_out), local_bytes / all_bytes};
}

std::vector<Transfer> workgroup_pairs(const Handoff& handoff, size_t limit) {
  std::vector<Transfer> pairs;
  for (const Transfer& classes : handoff.pairs) {
    for (const uint32_t producer : handoff.producer->members(classes.producer)) {
      for (const uint32_t consumer : handoff.consumer->members(classes.consumer)) {
        if (pairs.size() == limit) return pairs;
        pairs.push_back({producer, consumer, classes.size_bytes});
      }
    }
  }
  return pairs;
}

}  // namespace numaloc
