#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "support/progress.hpp"

namespace numaloc {
namespace radix {

inline constexpr size_t kFewItems = 96;
inline constexpr size_t kCacheResidentItems = size_t{1} << 17;
inline constexpr size_t kPrefetchItems = 8;
inline constexpr int kMaxDigitBits = 11;

template <class T, class Digit>
void sort_from_low_digits(std::span<T> items, int bits, const Digit& digit) {
  const int widest = std::min<int>(kMaxDigitBits, std::bit_width(items.size()));
  const int passes = (bits + widest - 1) / widest;
  const int digit_bits = (bits + passes - 1) / passes;
  const uint32_t mask = (1u << digit_bits) - 1;
  const auto scratch = std::make_unique_for_overwrite<T[]>(items.size());
  std::span<T> from = items, to(scratch.get(), items.size());
  uint32_t next[1 << kMaxDigitBits];
  for (int shift = 0; shift < bits; shift += digit_bits) {
    std::fill_n(next, mask + 1, 0);
    for (const T& item : from) ++next[digit(item, shift) & mask];
    for (uint32_t bucket = 0, sum = 0; bucket <= mask; ++bucket) {
      sum += std::exchange(next[bucket], sum);
    }
    for (const T& item : from) to[next[digit(item, shift) & mask]++] = item;
    std::swap(from, to);
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

// Permutes in place, so that a huge array needs no second copy. Returns the buckets' ends.
template <class T, class Digit>
std::array<size_t, 256> split_by_top_digit(std::span<T> items, int shift, const Digit& digit,
                                           Progress& progress) {
  std::array<size_t, 256> next = {}, ends = {};
  for (const T& item : items) ++ends[digit(item, shift)];
  for (size_t bucket = 1; bucket < 256; ++bucket) {
    next[bucket] = ends[bucket - 1];
    ends[bucket] += next[bucket];
  }
  // Each swap settles one item, and successive swaps do not wait for each other's cache misses.
  for (bool unsettled = true; std::exchange(unsettled, false);) {
    for (size_t bucket = 0; bucket < 256; ++bucket) {
      for (size_t at = next[bucket]; at < ends[bucket]; ++at) {
        const size_t to = next[digit(items[at], shift)]++;
        // The hardware follows far fewer streams than there are buckets.
        __builtin_prefetch(&items[std::min(to + kPrefetchItems, items.size() - 1)], 1);
        std::swap(items[at], items[to]);
      }
      unsettled |= next[bucket] < ends[bucket];
      progress.advance();
    }
  }
  return ends;
}

}  // namespace radix

// Sorts by a 64-bit key, not stably. Only the bits in which keys differ cost time.
template <class T, class Key>
void radix_sort(std::span<T> items, const Key& key, Progress& progress) {
  if (std::ranges::is_sorted(items, {}, key)) return;
  if (items.size() <= radix::kFewItems) {
    std::ranges::sort(items, {}, key);
    return;
  }
  const uint64_t first = key(items[0]);
  uint64_t low = first, high = first, differing = 0;
  for (const T& item : items) {
    low = std::min<uint64_t>(low, key(item));
    high = std::max<uint64_t>(high, key(item));
    differing |= key(item) ^ first;
  }
  const int alignment = std::countr_zero(differing);
  const int bits = std::bit_width((high - low) >> alignment);
  const auto digit = [&](const T& item, int shift) {
    return (key(item) - low) >> (alignment + shift);
  };
  if (items.size() <= radix::kCacheResidentItems) {
    radix::sort_from_low_digits(items, bits, digit);
    return;
  }
  size_t start = 0;
  for (const size_t end :
       radix::split_by_top_digit(items, std::max(bits - 8, 0), digit, progress)) {
    radix_sort(items.subspan(start, end - start), key, progress);
    start = end;
  }
}

}  // namespace numaloc
