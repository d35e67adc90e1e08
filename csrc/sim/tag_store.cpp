#include "sim/tag_store.hpp"

#include <sys/mman.h>

#include <new>
#include <numeric>

#include "sim/set_index.hpp"
#include "sim/vectorize.hpp"
#include "sim/ways.hpp"
#include "support/huge_pages.hpp"
#include "support/radix_sort.hpp"

namespace numaloc::sim {

namespace {

bool can_lack_data(const CacheSpec& spec) { return spec.sectors > 1 || spec.fetches_written_lines; }

}  // namespace

struct TagKernels {
  // A line that lacks all its sectors was written and never fetched, and goes back whole.
  static Sectors sectors_to_write(const TagStore& store, uint64_t state) {
    const uint32_t whole = (1u << store.spec_.sectors) - 1;
    return static_cast<Sectors>(whole & ~state ? whole & ~state : whole);
  }

  template <bool kStates, class Word>
  static void write_back(const TagStore& store, Lookup& lookup, Word* tag, size_t evictor) {
    const size_t at = lookup.num_victims++;
    lookup.victims[at] = store.base_ + (*tag >> 1);
    lookup.victim_sectors[at] = sectors_to_write(store, kStates ? tag[store.spec_.ways] : 0);
    lookup.evictors[at] = static_cast<uint16_t>(evictor);
  }

  // Past the limit on a set's dirty lines, the least recently used is written back and kept.
  template <bool kStates, class Ways, class Word>
  static void limit_dirty(const TagStore& store, Lookup& lookup, const Ways& ways, Word* tags,
                          size_t evictor) {
    const auto [dirty, age] = count_dirty(ways, tags);
    if (dirty <= store.spec_.dirty_ways) return;
    write_back<kStates>(store, lookup, tags + ways.at_age(age), evictor);
    --tags[ways.at_age(age)];
  }

  // Asking for sets this far ahead lets the host fetch them side by side.
  static constexpr size_t kAhead = 24;

  // A batch's lines as clean tags, and the first word of each one's set.
  template <class Word>
  struct Probes {
    alignas(64) std::array<Word, kMaxBatch> tags;
    alignas(64) std::array<uint32_t, kMaxBatch + kAhead> starts;
  };

  template <class Ways, bool kStates, class Word>
  static void prefetch(const Word* words, const Probes<Word>& probes, size_t line) {
    if constexpr (Ways::kIsLarge) {
      prefetch_bytes(words + probes.starts[line], Ways::size() * sizeof(Word) << kStates);
    }
  }

  // Most batches that miss do so from their first line to their last. This takes in a batch's
  // lines up to the first that hits or has a dirty victim, and returns their number.
  template <class Ways, bool kStates, class Word>
  static size_t take_misses(TagStore& store, const Probes<Word>& probes, const uint32_t* sets,
                            size_t count, Word state) {
    Word* const words = reinterpret_cast<Word*>(store.memory_.get());
    uint8_t* const heads = store.heads_.data();
    const uint32_t num_ways = store.spec_.ways;
    size_t i = 0;
    if constexpr (Ways::kIsRing) {
      // The host cannot forward one word's store to a vector's load, so a run of ascending lines,
      // which all differ, is looked for before any of it is put in.
      for (size_t end = 0; !store.was_written_;) {
        for (Word last = 0; end < count && probes.tags[end] > last; last = probes.tags[end++]) {
          if (Ways::holds_clean(words + probes.starts[end], probes.tags[end])) break;
        }
        if (end == i) break;
        while (i < end) {
          const uint32_t set = sets[i];
          Word* const tags = words + probes.starts[i];
          uint32_t head = heads[set];
          do {
            tags[head = (head - 1) % Ways::size()] = probes.tags[i];
            if constexpr (kStates) tags[head + Ways::size()] = state;
          } while (++i < end && sets[i] == set);
          heads[set] = static_cast<uint8_t>(head);
        }
      }
    } else {
      const Ways ways(num_ways, heads);
#pragma GCC unroll 4
      for (; i < count; ++i) {
        prefetch<Ways, kStates>(words, probes, i + kAhead);
        Word* const tags = words + probes.starts[i];
        if (!ways.try_to_add(tags, probes.tags[i])) break;
        if constexpr (kStates) ways.replace_oldest(tags + ways.size(), state);
      }
    }
    return i;
  }

  template <class Ways, bool kStates, bool kPlain, class Word>
  static void look_up(TagStore& store, Lookup& lookup, const Probes<Word>& probes,
                      const uint32_t* sets) {
    const uint32_t num_ways = Ways(store.spec_.ways, store.heads_.data()).size();
    const size_t count = lookup.batch->lines.size();
    Word* const words = reinterpret_cast<Word*>(store.memory_.get());
    for (size_t i = 0; i < std::min(count, kAhead); ++i) {
      prefetch<Ways, kStates>(words, probes, i);
    }

    const Sectors* const sectors = kPlain ? nullptr : lookup.batch->sectors;
    uint8_t* const heads = store.heads_.data();
    const Word dirty = !kPlain && lookup.dirties, whole = (1u << store.spec_.sectors) - 1;
    const bool allocates = kPlain || lookup.allocates, fetches = kPlain || lookup.fetches;
    const bool limits_dirty = dirty && store.spec_.dirty_ways < num_ways;
    const bool fills_sectors = fetches || (allocates && !store.spec_.fetches_written_lines);
    const Word fill = lookup.fill << kMaxSectors;
    store.was_written_ |= dirty;
    size_t num_misses = kPlain ? take_misses<Ways, kStates>(store, probes, sets, count, fill) : 0;
    std::iota(lookup.misses.begin(), lookup.misses.begin() + num_misses, uint16_t{0});
    Time hits_arrive_at = 0;
    Word last_state = store.arrivals_.arrived() << kMaxSectors;  // of a hit
    lookup.num_victims = lookup.num_partial = 0;
    for (size_t i = num_misses; i < count; ++i) {
      prefetch<Ways, kStates>(words, probes, i + kAhead);
      const Ways ways(num_ways, heads + sets[i]);
      Word* const tags = words + probes.starts[i];
      Word* const states = tags + ways.size();
      const Word clean = probes.tags[i];
      const Word wanted = !fills_sectors ? 0 : sectors ? sectors[i] : whole;
      if (const uint32_t position = ways.find(tags, clean + 1); position < ways.size()) {
        ways.promote(tags, position, tags[position] | dirty);
        if constexpr (kStates) {
          Word state = states[position];
          if (std::exchange(last_state, state) != state) {
            const auto number = static_cast<uint32_t>(state >> kMaxSectors);
            hits_arrive_at = std::max(hits_arrive_at, store.arrivals_.of(number));
          }
          if (state & wanted) [[unlikely]] {
            if (fetches) {
              lookup.missed_sectors[num_misses] = static_cast<Sectors>(state & wanted);
              lookup.misses[num_misses++] = static_cast<uint16_t>(i + kPartial);
              ++lookup.num_partial;
              state = fill | (state & whole);
            }
            state &= ~wanted;
          }
          ways.promote(states, position, state);
        }
      } else {
        lookup.misses[num_misses++] = static_cast<uint16_t>(i);
        if (!allocates) continue;
        if (tags[ways.oldest()] & 1) [[unlikely]] {
          write_back<kStates>(store, lookup, tags + ways.oldest(), i);
        }
        const Word state = fill | (whole & ~wanted);
        if (!kPlain && lookup.evicts_first) {
          tags[ways.oldest()] = clean + dirty;
          if constexpr (kStates) states[ways.oldest()] = state;
        } else {
          ways.replace_oldest(tags, clean + dirty);
          if constexpr (kStates) ways.replace_oldest(states, state);
          ways.replaced();
        }
      }
      if (dirty) store.written_[sets[i]] = true;
      if (limits_dirty)
        limit_dirty<kStates>(store, lookup, Ways(num_ways, heads + sets[i]), tags, i);
    }
    lookup.num_misses = num_misses;
    lookup.hits_arrive_at = hits_arrive_at;
  }

  template <class Ways, bool kStates>
  static void look_up(TagStore& store, Lookup& lookup) {
    using Word = typename Ways::Word;
    const Batch& batch = *lookup.batch;
    const size_t count = batch.lines.size();
    PerLine<uint32_t> sets;
    find_sets(batch, lookup.instance, store.sets_, store.spec_.hashed, store.line_halvings_,
              sets.data());
    Probes<Word> probes;
    const uint32_t set_words = Ways(store.spec_.ways, store.heads_.data()).size() << kStates;
    for (size_t i = 0; i < count; ++i) {
      probes.tags[i] = static_cast<Word>((batch.lines[i] - store.base_) << 1);
      probes.starts[i] = sets[i] * set_words;
    }
    if constexpr (Ways::kIsLarge) std::fill_n(&probes.starts[count], kAhead, 0);

    if (!batch.is_plain()) {
      look_up<Ways, kStates, false>(store, lookup, probes, sets.data());
    } else if (kStates && lookup.is_warming && !can_lack_data(store.spec_)) {
      // The states then hold only the numbers of fills that are long over, so they need not move.
      look_up<Ways, false, true>(store, lookup, probes, sets.data());
    } else {
      look_up<Ways, kStates, true>(store, lookup, probes, sets.data());
    }
  }
  template <class Ways, bool kStates>
  NUMALOC_FLATTEN static void portable(TagStore& store, Lookup& lookup) {
    look_up<Ways, kStates>(store, lookup);
  }
  template <class Ways, bool kStates>
  NUMALOC_AVX2 NUMALOC_FLATTEN static void avx2(TagStore& store, Lookup& lookup) {
    look_up<Ways, kStates>(store, lookup);
  }
  template <class Ways, bool kStates>
  NUMALOC_AVX512 NUMALOC_FLATTEN static void avx512(TagStore& store, Lookup& lookup) {
    look_up<Ways, kStates>(store, lookup);
  }

  template <template <uint32_t, uint32_t> class Ways, uint32_t kWays, bool kStates>
  static TagStore::Kernel with_vectors() {
#ifdef __x86_64__
    if constexpr (kWays != 8) {
      using Widest = MaskedWays<Ways<kWays, std::min(kWays, 16u)>>;
      if (vector_width == VectorWidth::kAvx512) return {avx512<Widest, kStates>, 4};
    }
#endif
    if (vector_width >= VectorWidth::kAvx2) {
      return {avx2<Ways<kWays, std::min(kWays, 8u)>, kStates>, 4};
    }
    return {portable<Ways<kWays, 4>, kStates>, 4};
  }

  template <bool kStates>
  static TagStore::Kernel choose(uint32_t ways, LineRange range) {
    if (vector_width != VectorWidth::kNone && range.highest - range.lowest < INT32_MAX) {
      if (ways == 4) return with_vectors<VectorWays, 4, kStates>();
      if (ways == 8) return with_vectors<VectorWays, 8, kStates>();
      if (ways == 16) return with_vectors<VectorWays, 16, kStates>();
      if (ways == 64) return with_vectors<RingWays, 64, kStates>();
    }
    return {portable<ScalarWays, kStates>, 8};
  }

  template <class Word>
  static void clean(const TagStore& store, size_t set, std::vector<std::pair<Line, Sectors>>& out) {
    auto* const tags = reinterpret_cast<Word*>(store.memory_.get() + set * store.set_bytes_);
    for (Word* tag = tags; tag != tags + store.spec_.ways; ++tag) {
      if (!(*tag & 1)) continue;
      out.emplace_back(store.base_ + (--*tag >> 1),
                       sectors_to_write(store, store.has_states_ ? tag[store.spec_.ways] : 0));
    }
  }

  template <class Word>
  static void list(const TagStore& store, size_t set, uint32_t halvings, TagStore::Held& out) {
    const auto* const tags = reinterpret_cast<Word*>(store.memory_.get() + set * store.set_bytes_);
    if (std::all_of(tags, tags + store.spec_.ways, std::logical_not())) return;
    for (uint32_t age = 0; age < store.spec_.ways; ++age) {
      const uint32_t position = store.heads_[set] + age;
      const Word tag = tags[std::min(position, position - store.spec_.ways)];
      const Line line = store.base_ + (tag >> 1);
      if (tag != 0 && is_in_sample(line, halvings)) out[age][tag & 1].push_back(line);
    }
  }
};

TagStore::TagStore(const CacheSpec& spec, uint32_t instances, LineRange range, bool timed)
    : spec_(spec),
      highest_(range.highest),
      base_(range.lowest - 1),
      sets_(spec.lines / spec.ways),
      has_states_(timed || can_lack_data(spec)),
      kernel_(has_states_ ? TagKernels::choose<true>(spec.ways, range)
                          : TagKernels::choose<false>(spec.ways, range)),
      set_bytes_(size_t{spec.ways} * kernel_.word_bytes * (has_states_ ? 2 : 1)),
      heads_(instances * sets_.value()),
      written_(heads_.size()) {
  // Mapped memory is zero, aligned, and costs nothing until it is touched.
  const size_t size_bytes = instances * sets_.value() * set_bytes_;
  void* memory = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  if (range.is_busy) prefer_huge_pages(memory, size_bytes);
  memory_ = {static_cast<std::byte*>(memory), Unmap{size_bytes}};
}

void TagStore::Unmap::operator()(std::byte* memory) const { munmap(memory, size_bytes); }

DirtyLines TagStore::clean(uint32_t instance) {
  std::vector<std::pair<Line, Sectors>> found;
  uint8_t *at = written_.data() + instance * sets_.value(), *const end = at + sets_.value();
  while ((at = static_cast<uint8_t*>(std::memchr(at, true, end - at)))) {
    const size_t set = at - written_.data();
    *at++ = false;
    (kernel_.word_bytes == 4 ? TagKernels::clean<uint32_t>
                             : TagKernels::clean<uint64_t>)(*this, set, found);
  }
  Progress unwatched;
  radix_sort(std::span(found), [](const auto& each) { return each.first; }, unwatched);
  DirtyLines dirty;
  for (const auto& [line, sectors] : found) {
    dirty.lines.push_back(line);
    dirty.sectors.push_back(sectors);
  }
  return dirty;
}

void TagStore::empty(uint32_t instance) {
  const size_t size_bytes = sets_.value() * set_bytes_;
  std::memset(memory_.get() + instance * size_bytes, 0, size_bytes);
}

TagStore::Held TagStore::held(uint32_t instance, uint32_t line_halvings) const {
  Held lines(spec_.ways);
  for (size_t set = instance * sets_.value(), end = set + sets_.value(); set < end; ++set) {
    (kernel_.word_bytes == 4 ? TagKernels::list<uint32_t>
                             : TagKernels::list<uint64_t>)(*this, set, line_halvings, lines);
  }
  return lines;
}

void TagStore::resize(uint32_t line_halvings) {
  line_halvings_ = line_halvings;
  sets_ = Divisor(spec_.lines / spec_.ways >> line_halvings);
  std::memset(memory_.get(), 0, (heads_.size() >> line_halvings) * set_bytes_);
}

}  // namespace numaloc::sim
