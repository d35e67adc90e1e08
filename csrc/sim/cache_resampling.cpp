// The part of a cache that changes its size when a run starts or stops sampling lines.
#include <ranges>
#include <utility>

#include "sim/cache.hpp"

namespace numaloc::sim {

void Cache::resample(std::span<const Requester> owners) {
  TagStore& tags = array_.tags_;
  const uint32_t group = 1 << tags.line_halvings();
  std::vector<TagStore::Held> held;
  for (uint32_t at = 0; at < owners.size(); ++at)
    held.push_back(tags.held(at, context_.line_halvings));
  tags.resize(context_.line_halvings);
  for (uint32_t at = 0; at < owners.size(); ++at) {
    for (const auto& of_one_age : held[at] | std::views::reverse) {
      for (const bool is_dirty : {false, true}) {
        size_t count = 0;
        for (const Line line : of_one_age[is_dirty]) {
          if (count + group > kMaxBatch)
            put_back(std::exchange(count, 0), at, owners[at], is_dirty);
          for (Line i = 0; i < group; ++i) count += tags.can_hold(sent_lines_[count] = line ^ i);
        }
        put_back(count, at, owners[at], is_dirty);
      }
    }
  }
}

// Takes the first `count` of `sent_lines_`. An atomic is the access that both fetches and dirties.
void Cache::put_back(size_t count, uint32_t instance, const Requester& owner, bool are_dirty) {
  const Batch batch = {{sent_lines_.data(), count},
                       nullptr,
                       role_.locator ? &sent_homes_ : nullptr,
                       owner,
                       0,
                       0,
                       are_dirty ? Operation::kAtomic : Operation::kRead};
  if (role_.locator) role_.locator->locate(batch.lines, instance, sent_homes_);
  // A copy of another partition's line is placed by its address.
  for (size_t i = 0; role_.locator && i < count; ++i) {
    if (std::exchange(sent_homes_.partitions[i], instance) != instance)
      sent_homes_.frames[i] = sent_lines_[i];
  }
  static_cast<LookupRequest&>(lookup_) = {.batch = &batch,
                                          .instance = batch.homes ? 0 : instance,
                                          .allocates = true,
                                          .dirties = are_dirty,
                                          .fetches = true,
                                          .is_warming = true,
                                          .evicts_first = false,
                                          .fill = array_.tags_.arrivals().arrived()};
  array_.tags_.look_up(lookup_);
}

}  // namespace numaloc::sim
