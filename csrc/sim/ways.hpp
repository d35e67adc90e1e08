// One cache set as an array of words in order of use. There are three implementations of the same
// operations: plain loops for any size, vectors for the common ones, and a ring for wide sets.
//
// A tag's lowest bit says that the line is dirty. A `key` is a tag with that bit set.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "support/avx.hpp"

namespace numaloc::sim {

// The most recently used word is first.
class ScalarWays {
 public:
  using Word = uint64_t;
  static constexpr bool kIsRing = false, kIsLarge = false;

  ScalarWays(uint32_t ways, uint8_t* /*head*/) : ways_(ways) {}
  uint32_t size() const { return ways_; }
  uint32_t oldest() const { return ways_ - 1; }
  uint32_t at_age(uint32_t age) const { return age; }

  // The key's position, or size().
  uint32_t find(const Word* tags, Word key) const {
    uint32_t position = 0;
    while (position < ways_ && (tags[position] | 1) != key) ++position;
    return position;
  }
  // Drops the word at `position`, and makes `value` the newest.
  void promote(Word* words, uint32_t position, Word value) const {
    std::copy_backward(words, words + position, words + position + 1);
    words[0] = value;
  }
  void replace_oldest(Word* words, Word value) const { promote(words, oldest(), value); }
  // Call once the oldest has been replaced in all of the set's arrays.
  void replaced() const {}
  // Replaces the oldest tag with a clean one, unless that is there already or the oldest is dirty.
  bool try_to_add(Word* tags, Word clean) const {
    if (find(tags, clean + 1) != ways_ || tags[oldest()] & 1) return false;
    return replace_oldest(tags, clean), true;
  }

 private:
  uint32_t ways_;
};

// The compiler's generic vectors: SSE2 or NEON with 4 lanes, AVX2 with 8 and AVX-512 with 16.
// They are passed by reference, because passing a wide one by value depends on the instruction set.
template <uint32_t kLanes>
struct Vectors;
template <>
struct Vectors<4> {
  using Type = int32_t __attribute__((vector_size(16)));
};
template <>
struct Vectors<8> {
  using Type = int32_t __attribute__((vector_size(32)));
};
template <>
struct Vectors<16> {
  using Type = int32_t __attribute__((vector_size(64)));
};

template <uint32_t kWays, uint32_t kLanes>
class VectorWays {
 public:
  using Word = uint32_t;
  // Caches with 16 ways are the ones that outgrow the host's.
  static constexpr bool kIsRing = false, kIsLarge = kWays == 16;

  VectorWays(uint32_t /*ways*/, uint8_t* /*head*/) {}
  static constexpr uint32_t size() { return kWays; }
  static constexpr uint32_t oldest() { return kWays - 1; }
  static constexpr uint32_t at_age(uint32_t age) { return age; }

  static uint32_t find(const Word* tags, Word key) {
    if (!holds(tags, key)) return kWays;
    Vector found = {}, chunk, positions;
#pragma GCC unroll 16
    for (uint32_t at = 0; at < kWays; at += kLanes) {
      match(tags + at, key, chunk);
      count_from(at, positions, kEachLane);
      found |= chunk & positions;
    }
    const Pair folded = fold(found);
    const uint64_t both = folded[0] | folded[1];
    return static_cast<uint32_t>(both | both >> 32);
  }

  static void promote(Word* words, uint32_t position, Word value) {
    Vector before = Vector{} + static_cast<int32_t>(value), chunk, shifted, positions;
#pragma GCC unroll 16
    for (uint32_t at = 0; at < kWays; at += kLanes) {
      std::memcpy(&chunk, words + at, sizeof chunk);
      shift_in(before, chunk, shifted, kEachLane);
      count_from(at, positions, kEachLane);
      shifted = positions > static_cast<int32_t>(position) ? chunk : shifted;
      std::memcpy(words + at, &shifted, sizeof shifted);
      before = chunk;
    }
  }

  static void replace_oldest(Word* words, Word value) { promote(words, oldest(), value); }
  static void replaced() {}
  static bool try_to_add(Word* tags, Word clean) {
    if (holds(tags, clean + 1) || tags[oldest()] & 1) return false;
    return replace_oldest(tags, clean), true;
  }
  // For a set with no dirty line.
  static bool holds_clean(const Word* tags, Word clean) { return holds(tags, clean + 1); }

 protected:
  using Vector = typename Vectors<kLanes>::Type;
  static constexpr auto kEachLane = std::make_integer_sequence<int32_t, kLanes>();

  template <int32_t... kLane>
  static void count_from(uint32_t first, Vector& out, std::integer_sequence<int32_t, kLane...>) {
    out = Vector{kLane...} + static_cast<int32_t>(first);
  }

  // The last lane of `before`, then all but the last of `chunk`.
  template <int32_t... kLane>
  static void shift_in(const Vector& before, const Vector& chunk, Vector& out,
                       std::integer_sequence<int32_t, kLane...>) {
    constexpr int32_t kLast = kLanes - 1;
#ifdef __clang__
    out = __builtin_shufflevector(before, chunk, (kLast + kLane)...);
#else
    out = __builtin_shuffle(before, chunk, Vector{(kLast + kLane)...});
#endif
  }

 private:
  using Pair = uint64_t __attribute__((vector_size(16)));

  static void match(const Word* tags, Word key, Vector& mask) {
    std::memcpy(&mask, tags, sizeof mask);
    mask = (mask | 1) == static_cast<int32_t>(key);
  }

  static bool holds(const Word* tags, Word key) {
    // With the sign bit flipped, a match leaves one of the two lowest numbers that there are.
    const auto flipped = static_cast<int32_t>(key ^ 0x80000000u);
    Vector least, chunk;
    std::memcpy(&least, tags, sizeof least);
    least ^= flipped;
#pragma GCC unroll 16
    for (uint32_t at = kLanes; at < kWays; at += kLanes) {
      std::memcpy(&chunk, tags + at, sizeof chunk);
      chunk ^= flipped;
      least = chunk < least ? chunk : least;
    }
    least = least < INT32_MIN + 2;
    const Pair folded = fold(least);
#ifdef __SSE2__
    return _mm_movemask_epi8(reinterpret_cast<__m128i>(folded)) != 0;
#else
    return (folded[0] | folded[1]) != 0;
#endif
  }

  // The OR of the vector's 16-byte halves.
  static Pair fold(const Vector& vector) {
    Pair halves[kLanes / 4];
    std::memcpy(halves, &vector, sizeof vector);
    return halves[0] | halves[kLanes / 4 - 1];
  }
};

// The most recently used word is at `head`, so a miss moves the head and not the words.
template <uint32_t kWays, uint32_t kLanes>
class RingWays : public VectorWays<kWays, kLanes> {
  using Base = VectorWays<kWays, kLanes>;
  using Base::count_from, Base::shift_in, Base::kEachLane;
  using typename Base::Vector;

 public:
  using typename Base::Word;
  static constexpr bool kIsRing = true;

  RingWays(uint32_t ways, uint8_t* head) : Base(ways, head), stored_head_(head), head_(*head) {}
  uint32_t oldest() const { return (head_ - 1) % kWays; }
  uint32_t at_age(uint32_t age) const { return (head_ + age) % kWays; }

  void promote(Word* words, uint32_t position, Word value) const {
    const auto age = static_cast<int32_t>((position - head_) % kWays);
    if (age == 0) return put(words, position, value);
    Vector before, chunk, shifted, ages;
    std::memcpy(&before, words + kWays - kLanes, sizeof before);
#pragma GCC unroll 16
    for (uint32_t at = 0; at < kWays; at += kLanes) {
      std::memcpy(&chunk, words + at, sizeof chunk);
      shift_in(before, chunk, shifted, kEachLane);
      count_from(at - head_, ages, kEachLane);
      shifted = (ages & static_cast<int32_t>(kWays - 1)) > age ? chunk : shifted;
      std::memcpy(words + at, &shifted, sizeof shifted);
      before = chunk;
    }
    put(words, head_, value);
  }

  void replace_oldest(Word* words, Word value) const { put(words, oldest(), value); }
  void replaced() const { *stored_head_ = static_cast<uint8_t>(oldest()); }

 private:
  // Stores a whole vector, because the host cannot forward a narrower store to the next find().
  static void put(Word* words, uint32_t position, Word value) {
    Vector chunk, lanes;
    Word* const first = words + position / kLanes * kLanes;
    std::memcpy(&chunk, first, sizeof chunk);
    count_from(0, lanes, kEachLane);
    const Vector values = Vector{} + static_cast<int32_t>(value);
    chunk = lanes == static_cast<int32_t>(position % kLanes) ? values : chunk;
    std::memcpy(first, &chunk, sizeof chunk);
  }

  uint8_t* stored_head_;
  uint32_t head_;
};

// Of a set that has some.
struct DirtyWays {
  uint32_t count, greatest_age;
};

template <class Ways>
DirtyWays count_dirty(const Ways& ways, const typename Ways::Word* tags) {
  DirtyWays dirty = {0, ways.size() - 1};
  for (uint32_t way = 0; way < ways.size(); ++way) dirty.count += tags[way] & 1;
  while (!(tags[ways.at_age(dirty.greatest_age)] & 1)) --dirty.greatest_age;
  return dirty;
}

#ifdef __x86_64__
// AVX-512 compares into a mask, whose lowest bit is the position.
template <class Ways>
class MaskedWays : public Ways {
 public:
  using Ways::Ways;

  NUMALOC_AVX512 static uint32_t find(const uint32_t* tags, uint32_t key) {
    constexpr uint32_t kWays = Ways::size();
    const auto wanted = static_cast<int32_t>(key);
    uint64_t found = 0;
    if constexpr (kWays == 4) {
      found = _mm_cmpeq_epi32_mask(_mm_or_epi32(_mm_loadu_epi32(tags), _mm_set1_epi32(1)),
                                   _mm_set1_epi32(wanted));
    } else {
#pragma GCC unroll 4
      for (uint32_t at = 0; at < kWays; at += 16) {
        const __m512i chunk = _mm512_or_epi32(_mm512_loadu_epi32(tags + at), _mm512_set1_epi32(1));
        found |= uint64_t{_mm512_cmpeq_epi32_mask(chunk, _mm512_set1_epi32(wanted))} << at;
      }
    }
    return found == 0 ? kWays : static_cast<uint32_t>(std::countr_zero(found));
  }

  NUMALOC_AVX512 static bool holds_clean(const uint32_t* tags, uint32_t clean) {
    const __m512i wanted = _mm512_set1_epi32(static_cast<int32_t>(clean));
    __mmask16 others = 0xffff;
    for (uint32_t at = 0; at < Ways::size(); at += 16) {
      others = _mm512_mask_cmpneq_epi32_mask(others, wanted, _mm512_loadu_epi32(tags + at));
    }
    return !_kortestc_mask16_u8(others, others);
  }

  NUMALOC_AVX512 static bool try_to_add(uint32_t* tags, uint32_t clean) {
    if constexpr (Ways::size() == 4) {
      const __m128i held = _mm_loadu_epi32(tags),
                    added = _mm_set1_epi32(static_cast<int32_t>(clean));
      if (!_kortestz_mask8_u8(_mm_testn_epi32_mask(held ^ added, _mm_set1_epi32(~1)),
                              _mm_test_epi32_mask(held, _mm_set_epi32(1, 0, 0, 0)))) {
        return false;
      }
      _mm_storeu_epi32(tags, _mm_alignr_epi8(held, added, 12));
    } else {
      const __m512i held = _mm512_loadu_epi32(tags);
      const __m512i added = _mm512_set1_epi32(static_cast<int32_t>(clean));
      if (!_kortestz_mask16_u8(_mm512_testn_epi32_mask(held ^ added, _mm512_set1_epi32(~1)),
                               _mm512_test_epi32_mask(held, _mm512_maskz_set1_epi32(1 << 15, 1)))) {
        return false;
      }
      _mm512_storeu_epi32(tags, _mm512_maskz_alignr_epi32(0xffff, held, added, 15));
    }
    return true;
  }
};

NUMALOC_AVX512 inline DirtyWays count_dirty(const MaskedWays<VectorWays<16, 16>>&,
                                            const uint32_t* tags) {
  const uint32_t dirty = _mm512_test_epi32_mask(_mm512_loadu_epi32(tags), _mm512_set1_epi32(1));
  return {static_cast<uint32_t>(std::popcount(dirty)),
          static_cast<uint32_t>(std::bit_width(dirty)) - 1};
}
#endif

}  // namespace numaloc::sim
