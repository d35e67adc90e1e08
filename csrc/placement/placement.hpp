// Which partition holds each byte. The locality figures and the simulator both ask here.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "support/divisor.hpp"
#include "trace/program.hpp"

namespace numaloc {

inline constexpr uint32_t kMaxPartitions = 64;
// A home that means a copy in every partition.
inline constexpr uint8_t kEverywhere = 255;

enum class Rule : uint32_t {
  kInterleaved,  // page p is on partition p mod P
  kHashed,       // each aligned group of P pages is rotated by a hash of the higher address bits
  kTable,        // one home per page
  kReplicated,
};

// Holds from `start` up to the next region's start.
struct Region {
  Address start;
  uint64_t first_home;  // for kTable, the index in `homes` of the page that holds `start`
  Rule rule;
  uint32_t page_shift;
};

class Placement {
 public:
  // Regions ascend from address 0. Throws InputError if they do not, or if a table is short.
  Placement(uint32_t partitions, std::vector<Region> regions, std::vector<uint8_t> homes);

  uint32_t partitions() const { return static_cast<uint32_t>(partitions_.value()); }
  const std::vector<Region>& regions() const { return regions_; }

  const Region& region(Address address) const {
    return *(std::ranges::upper_bound(regions_, address, {}, &Region::start) - 1);
  }
  Address end(const Region& of) const {
    return &of == &regions_.back() ? kAddressLimit : (&of + 1)->start;
  }

  // A partition, or kEverywhere. It holds to the end of the page or the region, whichever is first.
  uint32_t home(const Region& in, Address address) const {
    const uint64_t page = address >> in.page_shift;
    switch (in.rule) {
      case Rule::kInterleaved:
      case Rule::kHashed:
        return interleaved_home(page, partitions_, in.rule == Rule::kHashed);
      case Rule::kTable:
        return homes_[in.first_home + page - (in.start >> in.page_shift)];
      default:
        return kEverywhere;
    }
  }
  uint32_t home(Address address) const { return home(region(address), address); }

  static uint32_t interleaved_home(uint64_t page, auto partitions, bool hashed) {
    return static_cast<uint32_t>((page + (hashed ? rotation(page / partitions) : 0)) % partitions);
  }

 private:
  static uint64_t rotation(uint64_t group) {
    uint64_t hash = group * 0x9e3779b97f4a7c15ull;
    hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93ull;
    return hash >> 40;
  }

  Divisor partitions_;
  std::vector<Region> regions_;
  std::vector<uint8_t> homes_;
};

}  // namespace numaloc
