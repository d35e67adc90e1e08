// Who touches each byte of one operand. Every question about sharing or locality is one pass here.
//
// Workgroups that touch the operand identically form a *team*, and are swept as one. So an operand
// that a million workgroups all read costs one team, and no set of sharers is ever stored per
// range.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "footprint/profile.hpp"

namespace numaloc {

class AccessMap {
 public:
  struct Team {
    uint64_t read_bytes = 0, written_bytes = 0, touched_bytes = 0;  // distinct, for each member
    Interval bounds = {0, 0};
  };

  // From `address` on, `team` makes this use of memory.
  struct Event {
    Address address;
    uint32_t team;
    Use use;
  };

  struct NoPrefetch {
    void operator()(uint32_t /*team*/) const {}
  };

  explicit AccessMap(size_t num_workgroups) : num_workgroups_(num_workgroups) {}

  // Adds a team whose members have the given profile, moved by `shift` and clipped to `within`.
  // A workgroup may be in one team at most. Call finish() after the last.
  void add_team(std::span<const uint32_t> workgroups, std::span<const Step> profile, Address shift,
                Interval within);
  void reserve_events(size_t events);
  void reserve_teams(size_t teams, size_t members);
  void finish(Progress& progress);

  // A copy with `shift` added to each address, modulo 2^64.
  AccessMap moved(Address shift) const;

  size_t num_workgroups() const { return num_workgroups_; }
  const std::vector<Team>& teams() const { return teams_; }
  std::span<const uint32_t> members(size_t team) const {
    return {members_.data() + member_starts_[team], members_.data() + member_starts_[team + 1]};
  }
  const std::vector<Event>& events() const { return events_; }

  // Throws InputError unless there is a group below `num_groups` for each workgroup.
  void check_groups(std::span<const uint32_t> group_of_workgroup, uint32_t num_groups) const;

  // In address order, calls change(team, old use, new use) for each event, and range(interval) for
  // each stretch between events, touched or not. A gather meets its teams in random order, so
  // prefetch(team) is called a little before the team's change.
  template <class Change, class Range, class Prefetch = NoPrefetch>
  void sweep(Progress& progress, Change&& change, Range&& range, Prefetch&& prefetch = {}) const {
    constexpr ptrdiff_t kEventsPerAdvance = 1 << 16;
    std::vector<Use> uses(teams_.size(), Use::none());
    const bool teams_outgrow_caches = teams_.size() > 4096;
    const Event* at = events_.data();
    const Event* const end = at + events_.size();
    for (Address here = at == end ? 0 : at->address; at != end; progress.advance()) {
      for (const Event* const pause = at + std::min(end - at, kEventsPerAdvance); at != pause;
           ++at) {
        if (teams_outgrow_caches && end - at > kAhead) {
          const uint32_t team = at[kAhead].team;
          __builtin_prefetch(&uses[team]);
          __builtin_prefetch(&member_starts_[team]);
          prefetch(team);
        }
        const Event event = *at;
        if (event.address != here)
          range(Interval{std::exchange(here, event.address), event.address});
        change(event.team, std::exchange(uses[event.team], event.use), event.use);
      }
    }
  }

  // For each of the ascending `bytes`, calls change(team, whether it joins) for the teams by which
  // its sharers differ from those of the one before, and then stop(its index). Teams that come and
  // go in between cost next to nothing.
  template <class Change, class Stop, class Prefetch = NoPrefetch>
  void stop_at(std::span<const Address> bytes, Progress& progress, Change&& change, Stop&& stop,
               Prefetch&& prefetch = {}) const {
    constexpr uint8_t kTouches = 1, kTouchedAtStop = 2, kSeen = 4;
    std::vector<uint8_t> states(teams_.size());
    // Those with an event since the last stop. The spare slot takes the writes that do not count.
    const auto seen = std::make_unique_for_overwrite<uint32_t[]>(teams_.size() + 1);
    const std::span<const Event> events = events_;
    for (size_t index = 0, at = 0; index < bytes.size(); ++index) {
      size_t num_seen = 0;
      for (const Address byte = bytes[index]; at < events.size() && events[at].address <= byte;) {
        prefetch(events[std::min(at + kAhead, events.size() - 1)].team);
        const Event event = events[at];
        uint8_t& state = states[event.team];
        seen[num_seen] = event.team;
        num_seen += !(state & kSeen);
        state = (state & kTouchedAtStop) | kSeen | event.use.touches();
        if (at++ % 65536 == 0) progress.advance();
      }
      for (const uint32_t team : std::span(seen.get(), num_seen)) {
        const bool touches = states[team] & kTouches, touched = states[team] & kTouchedAtStop;
        states[team] = touches ? kTouchedAtStop : 0;
        if (touches != touched) change(team, touches);
      }
      stop(index);
    }
  }

 private:
  static constexpr ptrdiff_t kAhead = 24;  // events between a prefetch and its use

  size_t num_workgroups_;
  std::vector<Team> teams_;
  std::vector<uint32_t> member_starts_ = {0};
  std::vector<uint32_t> members_;
  std::vector<Event> events_;
};

// The teams that are touching the current byte of a sweep, in no order.
class ActiveTeams {
 public:
  explicit ActiveTeams(const AccessMap& map) : positions_(map.teams().size()) {}

  void update(uint32_t team, bool was_active, bool is_active) {
    if (is_active && !was_active) {
      positions_[team] = static_cast<uint32_t>(teams_.size());
      teams_.push_back(team);
    } else if (was_active && !is_active) {
      positions_[teams_.back()] = positions_[team];
      teams_[positions_[team]] = teams_.back();
      teams_.pop_back();
    }
  }
  const std::vector<uint32_t>& teams() const { return teams_; }

 private:
  std::vector<uint32_t> teams_;
  std::vector<uint32_t> positions_;
};

// How many of each team's members are in each group, such as a partition.
class TeamGroups {
 public:
  struct Share {
    uint32_t group, members;
  };
  TeamGroups(const AccessMap& map, std::span<const uint32_t> group_of_workgroup,
             uint32_t num_groups);

  std::span<const Share> operator[](uint32_t team) const {
    // Spares a gather, whose teams are lone workgroups, a cache miss that nothing could hide.
    if (shares_.size() + 1 == starts_.size()) return {&shares_[team], 1};
    return {shares_.data() + starts_[team], shares_.data() + starts_[team + 1]};
  }

 private:
  std::vector<uint32_t> starts_ = {0};
  std::vector<Share> shares_;
};

}  // namespace numaloc
