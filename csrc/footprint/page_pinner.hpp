// What would be local if each page went to the partition that requests most of it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "footprint/intervals.hpp"
#include "placement/placement.hpp"

namespace numaloc {

// Page sizes from 64 B to 1 GB.
inline constexpr uint32_t kMinPageShift = 6;
inline constexpr uint32_t kPageSizes = 25;

// Finds the majority of every page at every size in one pass. It keeps each partition's running
// total of requested bytes, so a page costs one subtraction, made when the sweep leaves it.
// `kPartitions` is 0, or their number, which lets the compiler unroll the loops over them.
template <size_t kPartitions>
class PagePinner {
 public:
  explicit PagePinner(size_t partitions) : partitions_(partitions) {}

  // Touched ranges only, ascending.
  void add(Interval range, const uint64_t* records) {
    // At the sizes of which the range is whole pages, one partition has the majority in all.
    const uint32_t whole_sizes = static_cast<uint32_t>(std::clamp<int>(
        std::countr_zero(range.start | range.end) + 1 - int{kMinPageShift}, 0, kPageSizes));
    skip_to(range.start);
    for (uint32_t size = whole_sizes; size < idle_sizes_; ++size) start_page(size);
    idle_sizes_ = whole_sizes;
    position_ = range.end;

    uint64_t most_records = 0;
    for (size_t each = 0; each < partitions(); ++each) {
      most_records = std::max(most_records, records[each]);
    }
    pinned_below_[whole_sizes] += most_records * (range.end - range.start);
    for (uint32_t size = whole_sizes, end = sizes_left(range); size < end; ++size) {
      const uint32_t shift = kMinPageShift + size;
      const Address first_boundary = ((range.start >> shift) + 1) << shift;
      const Address last_boundary = range.end >> shift << shift;
      uint64_t most_in_page = 0;
      for (size_t each = 0; each < partitions(); ++each) {
        const uint64_t at_end = totals_[each] + records[each] * (first_boundary - range.start);
        most_in_page = std::max(most_in_page, at_end - at_page_start_[size][each]);
        at_page_start_[size][each] = at_end + records[each] * (last_boundary - first_boundary);
      }
      pinned_[size] += most_in_page + most_records * (last_boundary - first_boundary);
    }
    for (size_t each = 0; each < partitions(); ++each) {
      totals_[each] += records[each] * (range.end - range.start);
    }
  }

  std::array<uint64_t, kPageSizes> finish() {
    skip_to(kAddressLimit);
    uint64_t in_whole_pages = 0;
    for (uint32_t size = kPageSizes; size-- > 0;) {
      in_whole_pages += pinned_below_[size + 1];
      pinned_[size] += in_whole_pages;
    }
    return pinned_;
  }

 private:
  using ByPartition = std::array<uint64_t, kPartitions != 0 ? kPartitions : kMaxPartitions>;

  size_t partitions() const { return kPartitions != 0 ? kPartitions : partitions_; }

  // The number of sizes at which `range` ends in another page than it starts in.
  static uint32_t sizes_left(Interval range) {
    const auto bits = std::bit_width((range.start ^ range.end) >> kMinPageShift);
    return std::min(static_cast<uint32_t>(bits), kPageSizes);
  }

  void start_page(uint32_t size) {
    std::copy_n(totals_.begin(), partitions(), at_page_start_[size].begin());
  }

  void skip_to(Address address) {
    for (uint32_t size = idle_sizes_, end = sizes_left({position_, address}); size < end; ++size) {
      uint64_t most_in_page = 0;
      for (size_t each = 0; each < partitions(); ++each) {
        most_in_page = std::max(most_in_page, totals_[each] - at_page_start_[size][each]);
      }
      pinned_[size] += most_in_page;
      start_page(size);
    }
  }

  size_t partitions_;
  Address position_ = 0;
  // At this many of the smallest sizes no page is open, and `at_page_start_` is not kept up.
  uint32_t idle_sizes_ = kPageSizes;
  ByPartition totals_ = {};
  std::array<ByPartition, kPageSizes> at_page_start_;
  std::array<uint64_t, kPageSizes> pinned_ = {};
  std::array<uint64_t, kPageSizes + 1> pinned_below_ = {};  // counts at every smaller size
};

}  // namespace numaloc
