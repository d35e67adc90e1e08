// Who touches each byte of one operand. Every question about sharing or locality is one pass here.
//
// Workgroups that touch the operand identically are one equivalence class, an *access class*, and
// are swept as one. So an operand that a million workgroups all read costs one class, and no set
// of sharers is ever stored per range.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "footprint/profile.hpp"

namespace numaloc {

class AccessMap {
 public:
  struct AccessClass {
    uint64_t read_bytes = 0, written_bytes = 0, touched_bytes = 0;  // distinct, for each member
    Interval bounds = {0, 0};
  };

  // From `address` on, `access_class` makes this use of memory.
  struct Event {
    Address address;
    uint32_t access_class;
    Use use;
  };

  struct NoPrefetch {
    void operator()(uint32_t /*access_class*/) const {}
  };

  explicit AccessMap(size_t num_workgroups) : num_workgroups_(num_workgroups) {}

  // Adds a class whose members have the given profile, moved by `shift` and clipped to `within`.
  // A workgroup may be in one class at most. Call finish() after the last.
  void add_class(std::span<const uint32_t> workgroups, std::span<const Step> profile, Address shift,
                 Interval within);
  void reserve_events(size_t events);
  void reserve_classes(size_t classes, size_t members);
  void finish(Progress& progress);

  // A copy with `shift` added to each address, modulo 2^64.
  AccessMap moved(Address shift) const;

  size_t num_workgroups() const { return num_workgroups_; }
  const std::vector<AccessClass>& classes() const { return classes_; }
  std::span<const uint32_t> members(size_t access_class) const {
    return {members_.data() + member_starts_[access_class],
            members_.data() + member_starts_[access_class + 1]};
  }
  const std::vector<Event>& events() const { return events_; }

  // Throws InputError unless there is a group below `num_groups` for each workgroup.
  void check_groups(std::span<const uint32_t> group_of_workgroup, uint32_t num_groups) const;

  // In address order, calls change(access_class, old use, new use) for each event, and
  // range(interval) for each stretch between events, touched or not. A gather meets its classes in
  // random order, so prefetch(access_class) is called a little before the class's change.
  template <class Change, class Range, class Prefetch = NoPrefetch>
  void sweep(Progress& progress, Change&& change, Range&& range, Prefetch&& prefetch = {}) const {
    constexpr ptrdiff_t kEventsPerAdvance = 1 << 16;
    std::vector<Use> uses(classes_.size(), Use::none());
    const bool classes_outgrow_caches = classes_.size() > 4096;
    const Event* at = events_.data();
    const Event* const end = at + events_.size();
    for (Address here = at == end ? 0 : at->address; at != end; progress.advance()) {
      for (const Event* const batch_end = at + std::min(end - at, kEventsPerAdvance);
           at != batch_end; ++at) {
        if (classes_outgrow_caches && end - at > kAhead) {
          const uint32_t access_class = at[kAhead].access_class;
          __builtin_prefetch(&uses[access_class]);
          __builtin_prefetch(&member_starts_[access_class]);
          prefetch(access_class);
        }
        const Event event = *at;
        if (event.address != here)
          range(Interval{std::exchange(here, event.address), event.address});
        change(event.access_class, std::exchange(uses[event.access_class], event.use), event.use);
      }
    }
  }

  // For each of the ascending `bytes`, calls change(access_class, whether it joins) for the classes
  // by which its sharers differ from those of the one before, and then stop(its index). Classes
  // that come and go in between cost next to nothing.
  template <class Change, class Stop, class Prefetch = NoPrefetch>
  void stop_at(std::span<const Address> bytes, Progress& progress, Change&& change, Stop&& stop,
               Prefetch&& prefetch = {}) const {
    constexpr uint8_t kTouches = 1, kTouchedAtStop = 2, kSeen = 4;
    std::vector<uint8_t> states(classes_.size());
    // Those with an event since the last stop. The spare slot takes the writes that do not count.
    const auto seen = std::make_unique_for_overwrite<uint32_t[]>(classes_.size() + 1);
    const std::span<const Event> events = events_;
    for (size_t index = 0, at = 0; index < bytes.size(); ++index) {
      size_t num_seen = 0;
      for (const Address byte = bytes[index]; at < events.size() && events[at].address <= byte;) {
        prefetch(events[std::min(at + kAhead, events.size() - 1)].access_class);
        const Event event = events[at];
        uint8_t& state = states[event.access_class];
        seen[num_seen] = event.access_class;
        num_seen += !(state & kSeen);
        state = (state & kTouchedAtStop) | kSeen | event.use.touches();
        if (at++ % 65536 == 0) progress.advance();
      }
      for (const uint32_t access_class : std::span(seen.get(), num_seen)) {
        const bool touches = states[access_class] & kTouches,
                   touched = states[access_class] & kTouchedAtStop;
        states[access_class] = touches ? kTouchedAtStop : 0;
        if (touches != touched) change(access_class, touches);
      }
      stop(index);
    }
  }

 private:
  static constexpr ptrdiff_t kAhead = 24;  // events between a prefetch and its use

  size_t num_workgroups_;
  std::vector<AccessClass> classes_;
  std::vector<uint32_t> member_starts_ = {0};
  std::vector<uint32_t> members_;
  std::vector<Event> events_;
};

// The classes that are touching the current byte of a sweep, in no order.
class ActiveClasses {
 public:
  explicit ActiveClasses(const AccessMap& map) : positions_(map.classes().size()) {}

  void update(uint32_t access_class, bool was_active, bool is_active) {
    if (is_active && !was_active) {
      positions_[access_class] = static_cast<uint32_t>(classes_.size());
      classes_.push_back(access_class);
    } else if (was_active && !is_active) {
      positions_[classes_.back()] = positions_[access_class];
      classes_[positions_[access_class]] = classes_.back();
      classes_.pop_back();
    }
  }
  const std::vector<uint32_t>& classes() const { return classes_; }

 private:
  std::vector<uint32_t> classes_;
  std::vector<uint32_t> positions_;
};

// How many of each class's members are in each group, such as a partition.
class ClassGroups {
 public:
  struct Share {
    uint32_t group, members;
  };
  ClassGroups(const AccessMap& map, std::span<const uint32_t> group_of_workgroup,
              uint32_t num_groups);

  std::span<const Share> operator[](uint32_t access_class) const {
    // Spares a gather, whose classes are lone workgroups, a cache miss that nothing could hide.
    if (shares_.size() + 1 == starts_.size()) return {&shares_[access_class], 1};
    return {shares_.data() + starts_[access_class], shares_.data() + starts_[access_class + 1]};
  }

 private:
  std::vector<uint32_t> starts_ = {0};
  std::vector<Share> shares_;
};

}  // namespace numaloc
