// Belady's replacement with bypass: the fewest misses that any management of this many lines has.
//
// A line hits if some slot can hold it from its last use until now. Taking such spans in the order
// of their ends, each in the slot that fell free latest before its start, keeps as many as can be
// kept (interval scheduling on k machines). So no knowledge of the future is needed.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <unordered_map>

namespace numaloc::reuse {

class OptimalCache {
 public:
  // Returns whether the line hits in a cache of `slots` lines.
  bool use(uint64_t line, uint64_t slots);

  // Forgets the other lines, which are about half of them, and half of the slots.
  void halve(const std::function<bool(uint64_t line)>& keeps);

 private:
  std::unordered_map<uint64_t, uint64_t> last_use_;
  std::set<uint64_t> free_since_;  // of each slot that has held a line
  uint64_t now_ = 0;
};

}  // namespace numaloc::reuse
