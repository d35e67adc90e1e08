#include "sim/locator.hpp"

#include "sim/vectorize.hpp"

namespace numaloc::sim {

Locator::Locator(const Placement& placement, uint32_t line_shift)
    : placement_(placement), line_shift_(line_shift), partitions_(placement.partitions()) {
  // Each partition packs its pages of a table in address order, as an allocator would.
  for (const Region& region : placement.regions()) {
    if (region.rule != Rule::kTable) continue;
    const uint64_t first_page = region.start >> region.page_shift;
    const uint64_t pages = ((placement.end(region) - 1) >> region.page_shift) - first_page + 1;
    frames_.resize(std::max<size_t>(frames_.size(), region.first_home + pages));
    std::vector<uint64_t> next_frames(partitions(), first_page / partitions_);
    for (uint64_t i = 0; i < pages; ++i) {
      const uint32_t home = placement.home(region, (first_page + i) << region.page_shift);
      frames_[region.first_home + i] = home == kEverywhere ? first_page + i : next_frames[home]++;
    }
  }
}

template <Rule kRule>
bool Locator::locate_in(Region region, auto partitions, std::span<const Line> lines,
                        uint32_t nearest, uint32_t* __restrict homes,
                        Line* __restrict frames) const {
  region.rule = kRule;  // now a constant, so home() compiles to that rule alone
  const uint32_t line_shift = line_shift_, page_shift = region.page_shift;
  const Address offset_mask = (Address{1} << page_shift) - 1;
  bool replicated = false;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Address address = lines[i] << line_shift;
    uint64_t page = address >> page_shift;
    uint32_t home;
    if constexpr (kRule == Rule::kInterleaved || kRule == Rule::kHashed) {
      home = Placement::interleaved_home(page, partitions, kRule == Rule::kHashed);
      page = page / partitions;
    } else {
      home = placement_.home(region, address);
      if (kRule == Rule::kTable) {
        page = frames_[region.first_home + page - (region.start >> page_shift)];
      }
      replicated |= home == kEverywhere;
      home = home == kEverywhere ? nearest : home;
    }
    homes[i] = home;
    frames[i] = (page << page_shift | (address & offset_mask)) >> line_shift;
  }
  return replicated;
}

bool Locator::locate(std::span<const Line> lines, uint32_t nearest, Homes& homes) const {
  return vectorized([&] {
    bool replicated = false;
    for (size_t begin = 0, end; begin < lines.size(); begin = end) {
      const Region& region = placement_.region(lines[begin] << line_shift_);
      const Address size_bytes = placement_.end(region) - region.start;
      end = placement_.regions().size() == 1 ? lines.size() : begin + 1;
      while (end < lines.size() && (lines[end] << line_shift_) - region.start < size_bytes) ++end;

      const auto run = lines.subspan(begin, end - begin);
      uint32_t* const partitions = homes.partitions.data() + begin;
      Line* const frames = homes.frames.data() + begin;
      if (region.rule == Rule::kInterleaved) {
        with_divisor(partitions_, [&](auto by) {
          locate_in<Rule::kInterleaved>(region, by, run, nearest, partitions, frames);
        });
      } else if (region.rule == Rule::kHashed) {
        with_divisor(partitions_, [&](auto by) {
          locate_in<Rule::kHashed>(region, by, run, nearest, partitions, frames);
        });
      } else if (region.rule == Rule::kTable) {
        replicated |=
            locate_in<Rule::kTable>(region, partitions_, run, nearest, partitions, frames);
      } else {
        replicated |=
            locate_in<Rule::kReplicated>(region, partitions_, run, nearest, partitions, frames);
      }
    }
    homes.count(lines.size(), placement_.partitions());
    return replicated;
  });
}

}  // namespace numaloc::sim
