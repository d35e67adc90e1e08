#include "sim/tag_store.hpp"

#include <sys/mman.h>

#include <new>

#include "sim/vectorize.hpp"
#include "sim/ways.hpp"
#include "support/huge_pages.hpp"

namespace numaloc::sim {

struct TagKernels {
  // Numbers each line's set among those of all instances. The loops are kept plain to vectorise.
  static void find_sets(const TagStore& store, const Lookup& lookup, uint32_t* __restrict out) {
    const size_t count = lookup.lines.size();
    const Line* indices = lookup.homes ? lookup.homes->frames.data() : lookup.lines.data();
    const Divisor sets = store.sets_;
    const auto per_instance = static_cast<uint32_t>(sets.value());
    const uint32_t first = lookup.instance * per_instance;
    if (store.hashed_) {
      // Rotating each pass over the sets keeps a contiguous range spread evenly.
      for (size_t i = 0; i < count; ++i) {
        out[i] = first + static_cast<uint32_t>((indices[i] + scramble(indices[i] / sets)) % sets);
      }
    } else {
      for (size_t i = 0; i < count; ++i) out[i] = first + static_cast<uint32_t>(indices[i] % sets);
    }
    if (!lookup.homes) return;
    const uint32_t* const homes = lookup.homes->partitions.data();
    for (size_t i = 0; i < count; ++i) out[i] += homes[i] * per_instance;
  }

  template <class Ways, bool kTimed>
  static uint32_t look_up(TagStore& store, Lookup& lookup) {
    using Word = typename Ways::Word;
    const uint32_t num_ways = Ways(store.ways_, store.heads_.data()).size();
    const size_t count = lookup.lines.size(), set_words = num_ways * (kTimed ? 2 : 1);
    Word* const words = reinterpret_cast<Word*>(store.memory_.get());
    PerLine<uint32_t> sets;
    find_sets(store, lookup, sets.data());
    // Asking for sets ahead lets the host fetch them side by side. Only large caches need it.
    constexpr size_t kAhead = 16;
    const size_t ahead_until = num_ways == 16 ? count : 0;
    // Unless it is inlined at once, g++ takes it for a function with no effect, and drops it.
    const auto prefetch = [&](size_t i) __attribute__((always_inline)) {
      if (i >= ahead_until) return;
      __builtin_prefetch(words + sets[i] * set_words, 0, 2);
      if (kTimed) __builtin_prefetch(words + sets[i] * set_words + num_ways, 0, 2);
    };
    for (size_t i = 0; i < std::min(count, kAhead); ++i) prefetch(i);

    const Line* const lines = lookup.lines.data();
    const Line base = store.base_;
    uint8_t* const heads = store.heads_.data();
    const uint32_t fill = kTimed ? store.arrivals_.issue() : 0;
    const Word dirty = lookup.dirties;
    const bool allocates = lookup.allocates;
    size_t num_misses = 0;
    Time hits_arrive_at = 0;
    lookup.num_victims = 0;
    for (size_t i = 0; i < count; ++i) {
      prefetch(i + kAhead);
      const Ways ways(num_ways, heads + sets[i]);
      Word* const tags = words + sets[i] * set_words;
      Word* const fills = tags + ways.size();
      const auto clean = static_cast<Word>((lines[i] - base) << 1);
      if (const uint32_t position = ways.find(tags, clean + 1); position < ways.size()) {
        ways.promote(tags, position, tags[position] | dirty);
        if constexpr (kTimed) {
          const auto held = static_cast<uint32_t>(fills[position]);
          hits_arrive_at = std::max(hits_arrive_at, store.arrivals_.of(held));
          ways.promote(fills, position, held);
        }
        continue;
      }
      lookup.misses[num_misses++] = static_cast<uint16_t>(i);
      if (!allocates) [[unlikely]] {
        continue;
      }
      if (const Word victim = tags[ways.oldest()]; victim & 1) [[unlikely]] {
        lookup.victims[lookup.num_victims] = base + (victim >> 1);
        lookup.evictors[lookup.num_victims++] = static_cast<uint16_t>(i);
      }
      ways.replace_oldest(tags, clean + dirty);
      if constexpr (kTimed) ways.replace_oldest(fills, fill);
      ways.replaced();
    }
    lookup.num_misses = num_misses;
    lookup.hits_arrive_at = hits_arrive_at;
    return fill;
  }

  template <class Ways, bool kTimed>
  NUMALOC_FLATTEN static uint32_t portable(TagStore& store, Lookup& lookup) {
    return look_up<Ways, kTimed>(store, lookup);
  }
  template <class Ways, bool kTimed>
  NUMALOC_AVX2 NUMALOC_FLATTEN static uint32_t avx2(TagStore& store, Lookup& lookup) {
    return look_up<Ways, kTimed>(store, lookup);
  }

  template <template <uint32_t, uint32_t> class Ways, uint32_t kWays, bool kTimed>
  static TagStore::Kernel with_vectors() {
    if (vector_width == VectorWidth::kAvx2) {
      return {avx2<Ways<kWays, std::min(kWays, 8u)>, kTimed>, 4};
    }
    return {portable<Ways<kWays, 4>, kTimed>, 4};
  }

  template <bool kTimed>
  static TagStore::Kernel choose(uint32_t ways, LineRange range) {
    if (vector_width != VectorWidth::kNone && range.highest - range.lowest < INT32_MAX) {
      if (ways == 4) return with_vectors<VectorWays, 4, kTimed>();
      if (ways == 8) return with_vectors<VectorWays, 8, kTimed>();
      if (ways == 16) return with_vectors<VectorWays, 16, kTimed>();
      if (ways == 64) return with_vectors<RingWays, 64, kTimed>();
    }
    return {portable<ScalarWays, kTimed>, 8};
  }

  template <class Word>
  static std::vector<Line> dirty_lines(const TagStore& store, const std::byte* first_set) {
    std::vector<Line> dirty;
    for (size_t set = 0; set < store.sets_.value(); ++set) {
      const auto* tags = reinterpret_cast<const Word*>(first_set + set * store.set_bytes_);
      for (uint32_t way = 0; way < store.ways_; ++way) {
        if (tags[way] & 1) dirty.push_back(store.base_ + (tags[way] >> 1));
      }
    }
    std::ranges::sort(dirty);
    return dirty;
  }
};

TagStore::TagStore(const CacheSpec& spec, uint32_t instances, LineRange range, bool timed)
    : base_(range.lowest - 1),
      ways_(spec.ways),
      sets_(spec.lines / spec.ways),
      hashed_(spec.hashed),
      kernel_(timed ? TagKernels::choose<true>(spec.ways, range)
                    : TagKernels::choose<false>(spec.ways, range)),
      set_bytes_(size_t{spec.ways} * kernel_.word_bytes * (timed ? 2 : 1)),
      heads_(instances * sets_.value()),
      arrivals_(timed) {
  // Mapped memory is zero, aligned, and costs nothing until it is touched.
  const size_t size_bytes = instances * sets_.value() * set_bytes_;
  void* memory = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  prefer_huge_pages(memory, size_bytes);
  memory_ = {static_cast<std::byte*>(memory), Unmap{size_bytes}};
}

void TagStore::Unmap::operator()(std::byte* memory) const { munmap(memory, size_bytes); }

std::vector<Line> TagStore::flush(uint32_t instance, bool may_be_dirty) {
  const size_t size_bytes = sets_.value() * set_bytes_;
  std::byte* const first_set = memory_.get() + instance * size_bytes;
  std::vector<Line> dirty;
  if (may_be_dirty) {
    dirty = kernel_.word_bytes == 4 ? TagKernels::dirty_lines<uint32_t>(*this, first_set)
                                    : TagKernels::dirty_lines<uint64_t>(*this, first_set);
  }
  std::memset(first_set, 0, size_bytes);
  return dirty;
}

}  // namespace numaloc::sim
