#include "footprint/pair_matrix.hpp"

#include <bit>

#include "support/interner.hpp"

namespace numaloc {
namespace {

template <class Visit>
void for_each_bit(size_t word, uint64_t bits, Visit&& visit) {
  for (; bits != 0; bits &= bits - 1)
    visit(64 * word + static_cast<size_t>(std::countr_zero(bits)));
}

// Sums the bytes of each distinct set of bins (a bit each), and then adds the sets to the matrix.
class SetTotals {
 public:
  SetTotals(size_t bins, std::span<uint64_t> matrix, Progress& progress)
      : bins_(bins), words_((bins + 63) / 64), matrix_(matrix), progress_(progress) {}

  void add(uint64_t identity, std::span<const uint64_t> set, uint64_t size_bytes) {
    const uint32_t id = known_.intern(identity);
    if (id == bytes_.size()) {
      sets_.insert(sets_.end(), set.begin(), set.end());
      bytes_.push_back(0);
    }
    bytes_[id] += size_bytes;
    if (sets_.size() > kMaxWords) flush();
  }

  // Lays the sets end to end. A pair is paid once, when either leaves, for the stretch that both
  // were in; so sets that differ little, as in a sliding window, cost little.
  void flush() {
    sets_.resize(sets_.size() + words_);  // an empty set, which everyone leaves for
    bytes_.push_back(0);
    std::vector<uint64_t> present(words_), joined_at(bins_);
    std::vector<size_t> members;
    uint64_t position = 0;
    for (size_t id = 0; id < bytes_.size(); ++id) {
      const uint64_t* next = &sets_[id * words_];
      members.clear();
      for (size_t word = 0; word < words_; ++word) {
        for_each_bit(word, present[word], [&](size_t bin) { members.push_back(bin); });
      }
      const auto stays = [&](size_t bin) { return next[bin / 64] >> (bin % 64) & 1; };
      for (const size_t leaver : members) {
        if (stays(leaver)) continue;
        for (const size_t other : members) {
          const uint64_t shared = position - std::max(joined_at[leaver], joined_at[other]);
          matrix_[leaver * bins_ + other] += shared;
          if (stays(other)) matrix_[other * bins_ + leaver] += shared;
        }
      }
      for (size_t word = 0; word < words_; ++word) {
        for_each_bit(word, next[word] & ~present[word],
                     [&](size_t bin) { joined_at[bin] = position; });
        present[word] = next[word];
      }
      position += bytes_[id];
      progress_.advance();
    }
    known_ = {};
    sets_.clear();
    bytes_.clear();
  }

 private:
  static constexpr size_t kMaxWords = size_t{1} << 22;

  size_t bins_, words_;
  std::span<uint64_t> matrix_;
  Progress& progress_;
  Interner<uint64_t> known_;
  std::vector<uint64_t> sets_, bytes_;
};

}  // namespace

void add_shared_bytes(const AccessMap& map, std::span<const uint32_t> bin_of_workgroup,
                      uint32_t bins, std::span<uint64_t> matrix, Progress& progress) {
  const ClassGroups bins_of_class(map, bin_of_workgroup, bins);
  std::vector<uint64_t> classes_in_bin(bins);
  std::vector<uint64_t> set((bins + 63) / 64);
  uint64_t identity = 0;  // a sum of hashes, so 0 for the empty set
  SetTotals totals(bins, matrix, progress);
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        if (before.touches() == after.touches()) return;
        for (const auto& share : bins_of_class[access_class]) {
          uint64_t& classes = classes_in_bin[share.group];
          if (after.touches() ? classes++ != 0 : --classes != 0) continue;
          set[share.group / 64] ^= uint64_t{1} << (share.group % 64);
          identity += after.touches() ? scatter(share.group) : -scatter(share.group);
        }
      },
      [&](Interval range) {
        if (identity != 0) totals.add(identity, set, range.end - range.start);
      });
  totals.flush();
}

}  // namespace numaloc
