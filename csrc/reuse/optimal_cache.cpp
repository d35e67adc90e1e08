#include "reuse/optimal_cache.hpp"

#include <iterator>
#include <utility>

namespace numaloc::reuse {

bool OptimalCache::use(uint64_t line, uint64_t slots) {
  const auto [entry, is_new] = last_use_.try_emplace(line, ++now_);
  if (is_new) return false;
  const auto later = free_since_.upper_bound(std::exchange(entry->second, now_));
  if (later != free_since_.begin()) {
    free_since_.erase(std::prev(later));
  } else if (free_since_.size() >= slots) {
    return false;
  }
  free_since_.insert(free_since_.end(), now_);
  return true;
}

void OptimalCache::halve(const std::function<bool(uint64_t)>& keeps) {
  std::erase_if(last_use_, [&](const auto& entry) { return !keeps(entry.first); });
  for (auto slot = free_since_.begin(); slot != free_since_.end();) {
    slot = free_since_.erase(slot);
    if (slot != free_since_.end()) ++slot;
  }
}

}  // namespace numaloc::reuse
