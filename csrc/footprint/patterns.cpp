#include "footprint/patterns.hpp"

#include <unordered_map>

#include "footprint/ranges.hpp"

namespace numaloc {
namespace {

constexpr size_t kMaxEvents = size_t{1} << 28;
constexpr size_t kMaxKeptSteps = size_t{1} << 22;
// How far a map may trust its first patterns to foretell its size.
constexpr size_t kMaxGrowth = 32;

}  // namespace

// Sorts one workgroup's accesses into parts, and those into patterns.
class AccessPatterns::Collector {
 public:
  Collector(size_t num_sites, std::vector<Patterns>& operands)
      : operands_(operands), recent_by_site_(num_sites), patterns_(operands.size()) {}

  void add(size_t operand, const Op& op, uint32_t trips) {
    OpenPart*& part = recent_by_site_[op.site];
    if (!part || part->operand != operand) {
      part = &parts_[uint64_t{op.site} << 32 | operand];
      part->operand = operand;
    }
    if (part->accesses.empty()) {
      part->origin = op.address;
      open_parts_.push_back(part);
    }
    Access& access = part->accesses.emplace_back(Access{op, trips});
    access.op.address = op.address - part->origin;
  }

  void close(uint32_t workgroup) {
    for (OpenPart* part : open_parts_) {
      part->last_id = operands_[part->operand].parts.intern(part->accesses, part->last_id);
      if (patterns_[part->operand].empty()) open_operands_.push_back(part->operand);
      patterns_[part->operand].push_back({part->origin, part->last_id});
      part->accesses.clear();
    }
    for (const size_t operand : open_operands_) {
      std::vector<PlacedPart>& pattern = patterns_[operand];
      // In this order, the profiles of parts that lie apart need no sorting.
      std::ranges::sort(pattern);
      const Address origin = pattern.front().origin;
      for (PlacedPart& part : pattern) part.origin -= origin;
      Patterns& known = operands_[operand];
      const uint32_t last_id = known.members.empty() ? 0 : known.members.back().pattern;
      known.members.push_back({origin, known.patterns.intern(pattern, last_id), workgroup});
      pattern.clear();
    }
    open_parts_.clear();
    open_operands_.clear();
  }

 private:
  struct OpenPart {
    size_t operand = 0;
    Address origin = 0;
    uint32_t last_id = 0;
    std::vector<Access> accesses;
  };

  std::vector<Patterns>& operands_;
  std::unordered_map<uint64_t, OpenPart> parts_;  // by site and operand
  std::vector<OpenPart*> recent_by_site_, open_parts_;
  std::vector<std::vector<PlacedPart>> patterns_;  // by operand
  std::vector<size_t> open_operands_;
};

// Makes each pattern's profile once, and keeps a part's for as long as later patterns need it.
class AccessPatterns::Profiler {
 public:
  Profiler(const AccessPatterns& owner, const Patterns& known, Progress& progress)
      : operations_(owner.operations_),
        known_(known),
        coverage_(owner.program_, progress),
        whole_(progress),
        part_(progress),
        uses_left_(known.parts.size()) {
    for (const PlacedPart& each : known.patterns.items) ++uses_left_[each.part];
  }

  // Valid until the next call.
  std::span<const Step> profile(uint32_t pattern, Address origin) {
    for (const PlacedPart& each : known_.patterns[pattern]) {
      add_part(static_cast<uint32_t>(each.part), origin + each.origin);
    }
    return whole_.finish();
  }

 private:
  struct Kept {
    Address origin;
    std::vector<Step> steps;
  };

  void add_part(uint32_t part, Address origin) {
    const bool needed_later = --uses_left_[part] > 0;
    const std::span<const Access> accesses = known_.parts[part];
    const Operation operation = operations_[accesses[0].op.site];
    const auto cover = [&](ProfileBuilder& builder) {
      for (Access access : accesses) {
        access.op.address += origin;
        coverage_.for_each_interval(
            access.op, static_cast<uint32_t>(access.trips),
            [&](Interval bytes, uint64_t records) { builder.add(bytes, records, operation); });
      }
    };
    auto kept = kept_.find(part);
    if (kept == kept_.end()) {
      if (!needed_later || kept_steps_ >= kMaxKeptSteps) return cover(whole_);
      cover(part_);
      const auto steps = part_.finish();
      kept = kept_.emplace(part, Kept{origin, {steps.begin(), steps.end()}}).first;
      kept_steps_ += steps.size();
    }
    whole_.add(kept->second.steps, origin - kept->second.origin, operation);
    if (needed_later) return;
    kept_steps_ -= kept->second.steps.size();
    kept_.erase(kept);
  }

  const std::vector<Operation>& operations_;
  const Patterns& known_;
  Coverage coverage_;
  ProfileBuilder whole_, part_;
  std::vector<uint32_t> uses_left_;          // by part
  std::unordered_map<uint32_t, Kept> kept_;  // by part
  size_t kept_steps_ = 0;
};

AccessPatterns::AccessPatterns(const Program& program, std::span<const Interval> operands,
                               Progress& progress, std::span<const uint8_t> roles)
    : program_(program) {
  for (const Site& site : program.columns().sites) {
    const size_t at = operations_.size();
    operations_.push_back(at < roles.size() ? Operation(roles[at] & 3) : site.operation);
  }
  for (const Interval& bytes : operands) operands_.push_back({bytes, {}, {}, {}});
  Collector collector(program.columns().sites.size(), operands_);
  std::vector<size_t> operand_of_site(program.columns().sites.size());
  uint32_t current = 0;
  for_each_access(program, progress, [&](uint32_t workgroup, const Op& op, uint32_t trips) {
    if (workgroup != current) collector.close(std::exchange(current, workgroup));
    if (operations_[op.site] == Operation{}) return;
    const auto [low, high] = program.bounds(op, trips);
    // A site nearly always stays in one operand, which spares the search.
    size_t& latest = operand_of_site[op.site];
    if (latest < operands.size() && operands[latest].start <= low && high <= operands[latest].end) {
      return collector.add(latest, op, trips);
    }
    for_each_overlap(operands, {low, high},
                     [&](size_t operand, Interval) { collector.add(latest = operand, op, trips); });
  });
  collector.close(current);
  for (Patterns& known : operands_) {
    std::vector<Member>& members = known.members;
    if (!std::is_sorted(members.begin(), members.end())) std::sort(members.begin(), members.end());
  }
}

double AccessPatterns::lane_runs(size_t operand) const {
  const Patterns& known = operands_.at(operand);
  std::vector<double> by_part(known.parts.size()), by_pattern(known.patterns.size());
  for (uint32_t part = 0; part < by_part.size(); ++part) {
    for (const Access& access : known.parts[part]) {
      const auto tile = program_.tile(access.op.argument);
      by_part[part] += static_cast<double>(access.trips) *
                       static_cast<double>(tile.size() * program_.shape(tile[0].shape).size());
    }
  }
  for (uint32_t pattern = 0; pattern < by_pattern.size(); ++pattern) {
    for (const PlacedPart& each : known.patterns[pattern])
      by_pattern[pattern] += by_part[each.part];
  }
  double runs = 0;
  for (auto at = known.members.begin(); at != known.members.end(); ++at) {
    if (known.starts_class(at)) runs += by_pattern[at->pattern];
  }
  return runs;
}

AccessMap AccessPatterns::map(size_t operand, Progress& progress) const {
  const Patterns& known = operands_.at(operand);
  const std::vector<Member>& members = known.members;
  size_t all_classes = 0;
  for (auto at = members.begin(); at != members.end(); ++at) all_classes += known.starts_class(at);

  AccessMap map(program_.num_workgroups());
  map.reserve_classes(all_classes, members.size());
  Profiler profiler(*this, known, progress);
  std::vector<uint32_t> workgroups;
  size_t classes_so_far = 0;
  for (auto first = members.begin(); first != members.end();) {
    const Address origin = first->origin;
    const auto profile = profiler.profile(first->pattern, origin);
    size_t classes = 0;
    auto last = first;
    for (; last != members.end() && last->pattern == first->pattern; ++last)
      classes += known.starts_class(last);
    classes_so_far += classes;

    const size_t events = map.events().size() + classes * profile.size();
    if (events > kMaxEvents) {
      throw LimitError(
          "an operand is touched in over 134 million separate ranges; use a smaller problem, or "
          "`numaloc simulate --first N`");
    }
    if (events > map.events().capacity()) {
      // Growing by steps would copy, and fault in, a large map several times over.
      const size_t foreseen = events * all_classes / classes_so_far;
      const size_t patterns_so_far = size_t{first->pattern} + 1;
      const size_t trusted = events * std::clamp<size_t>(patterns_so_far, 2, kMaxGrowth);
      map.reserve_events(classes_so_far == all_classes
                             ? events
                             : std::min({foreseen + foreseen / 2, trusted, kMaxEvents}));
    }
    for (; first != last; ++first) {
      workgroups.push_back(first->workgroup);
      if (first + 1 != last && !known.starts_class(first + 1)) continue;
      map.add_class(workgroups, profile, first->origin - origin, known.bytes);
      workgroups.clear();
      progress.advance();
    }
  }
  map.finish(progress);
  return map;
}

}  // namespace numaloc
