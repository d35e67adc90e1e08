// The part of a cache that changes its size when a run starts or stops sampling lines.
#include <ranges>
#include <utility>

#include "sim/cache.hpp"

namespace numaloc::sim {

// The few lines that no longer fit their sets are dropped, even if they are dirty.
void Cache::resample(std::span<const Requester> owners) {
  TagStore& tags = array_.tags_;
  const uint32_t group = 1 << tags.line_halvings();
  const uint32_t sample_halvings = std::max(tags.line_halvings(), context_.line_halvings);
  std::vector<TagStore::Held> held;
  for (uint32_t at = 0; at < owners.size(); ++at) held.push_back(tags.held(at, sample_halvings));
  tags.resize(context_.line_halvings);

  std::array<std::vector<Line>, 2> by_place;  // in their instance, and at their homes
  for (uint32_t at = 0; at < owners.size(); ++at) {
    for (const auto& of_one_age : held[at] | std::views::reverse) {
      for (const bool is_dirty : {false, true}) {
        for (const Line line : of_one_age[is_dirty]) {
          // One that has another home is a copy.
          const uint32_t home = role_.locator ? role_.locator->home(line) : at + 1;
          std::vector<Line>& lines = by_place[home == at || home == kEverywhere];
          for (Line i = 0; i < group; ++i) {
            if (tags.can_hold(line ^ i)) lines.push_back(line ^ i);
          }
        }
        for (const bool at_homes : {false, true}) {
          put_back(by_place[at_homes], at, owners[at], at_homes, is_dirty);
          by_place[at_homes].clear();
        }
      }
    }
  }
}

void Cache::put_back(std::span<const Line> lines, uint32_t instance, const Requester& owner,
                     bool at_homes, bool are_dirty) {
  // An atomic is the access that both fetches and dirties.
  const Operation operation = are_dirty ? Operation::kAtomic : Operation::kRead;
  Batch batch = {{}, nullptr, at_homes ? &sent_homes_ : nullptr, owner, 0, 0, operation};
  static_cast<LookupRequest&>(lookup_) = {.batch = &batch,
                                          .instance = at_homes ? 0 : instance,
                                          .allocates = true,
                                          .dirties = are_dirty,
                                          .fetches = true,
                                          .is_warming = true,
                                          .evicts_first = false,
                                          .fill = array_.tags_.arrivals().arrived()};
  for (; !lines.empty(); lines = lines.subspan(batch.lines.size())) {
    batch.lines = lines.first(std::min(lines.size(), kMaxBatch));
    if (at_homes) role_.locator->locate(batch.lines, instance, sent_homes_);
    array_.tags_.look_up(lookup_);
  }
}

}  // namespace numaloc::sim
