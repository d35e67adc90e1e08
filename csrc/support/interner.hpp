#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "support/error.hpp"
#include "support/hash.hpp"

namespace numaloc {

// Numbers distinct sequences from 0 in order of first appearance, and stores each once.
template <class T>
class Interner {
 public:
  uint32_t intern(std::span<const T> sequence) {
    if (2 * size() >= slots_.size()) grow();
    const auto hash = static_cast<uint32_t>(hash_items(sequence));
    const size_t mask = slots_.size() - 1;
    size_t at = hash & mask;
    for (; slots_[at].id != kFree; at = (at + 1) & mask) {
      if (slots_[at].hash == hash && same((*this)[slots_[at].id], sequence)) return slots_[at].id;
    }
    if (items.size() + sequence.size() >= kFree) {
      throw LimitError(
          "the dispatch has over 4 billion irregular accesses; trace a smaller launch");
    }
    slots_[at] = {hash, static_cast<uint32_t>(size())};
    items.insert(items.end(), sequence.begin(), sequence.end());
    starts.push_back(static_cast<uint32_t>(items.size()));
    return slots_[at].id;
  }
  // Spares the hash where the sequence is likely to be that of `guess`.
  uint32_t intern(std::span<const T> sequence, uint32_t guess) {
    return guess < size() && same((*this)[guess], sequence) ? guess : intern(sequence);
  }
  void prefetch(const T& item) const {
    if (slots_.empty()) return;
    const auto hash = static_cast<uint32_t>(hash_items(std::span<const T>(&item, 1)));
    __builtin_prefetch(&slots_[hash & (slots_.size() - 1)]);
  }
  uint32_t intern(const T& item) { return intern(std::span<const T>(&item, 1)); }

  std::span<const T> operator[](uint32_t id) const {
    return {items.data() + starts[id], items.data() + starts[id + 1]};
  }
  size_t size() const { return starts.size() - 1; }

  // Sequence i is items[starts[i], starts[i + 1]). Public so that a finished table can be moved
  // out.
  std::vector<T> items;
  std::vector<uint32_t> starts = {0};

 private:
  static constexpr uint32_t kFree = UINT32_MAX;
  struct Slot {
    uint32_t hash = 0;
    uint32_t id = kFree;
  };

  static bool same(std::span<const T> a, std::span<const T> b) {
    return a.size() == b.size() &&
           (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
  }

  void grow() {
    std::vector<Slot> old(std::max<size_t>(16, 2 * slots_.size()));
    old.swap(slots_);
    const size_t mask = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.id == kFree) continue;
      size_t at = slot.hash & mask;
      while (slots_[at].id != kFree) at = (at + 1) & mask;
      slots_[at] = slot;
    }
  }

  std::vector<Slot> slots_;
};

}  // namespace numaloc
