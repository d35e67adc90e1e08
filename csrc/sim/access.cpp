#include "sim/access.hpp"

#include <utility>

namespace numaloc::sim {

MemorySystem::Access::Access(MemorySystem& memory, const Requester& from, const Op& op,
                             Address address, Time now)
    : memory_(memory),
      from_(from),
      site_(memory.program_->site(op)),
      address_(address),
      now_(now),
      is_scalar_(site_.scalar && memory.scalar_l1_ && !writes(site_.operation)),
      level_(is_scalar_ ? *memory.scalar_l1_ : *memory.l1_),
      entry_(level_.cache),
      operand_(memory.sites_[op.site].operand),
      hints_(memory.sites_[op.site].hints) {}

void MemorySystem::Access::send() {
  if (unsent_lines_ == 0) return;
  const uint32_t row = row_of(operand_, writes(site_.operation));
  const LevelCounters& l1 = memory_.counters().rows[row].levels[kL1];
  const uint64_t missed_before = l1.misses, fetched_before = l1.fetches;
  timing_.join(
      entry_->serve({{memory_.batch_lines_.data(), std::exchange(unsent_lines_, 0)},
                     std::exchange(is_whole_, true) ? nullptr : memory_.batch_sectors_.data(),
                     nullptr,
                     from_,
                     now_,
                     row,
                     site_.operation,
                     hints_,
                     std::exchange(unsent_segments_, 0)}));
  if (is_written(row) || hints_.skips_l1) return;
  filled_.lines += static_cast<uint32_t>(l1.misses - missed_before);
  filled_.sectors += static_cast<uint32_t>(l1.fetches - fetched_before);
}

void MemorySystem::Access::count(const LinePattern& pattern, uint32_t records) {
  lines_ += size_t{records} * pattern.num_lines;
  stall_cycles_ += records * pattern.stall_cycles;
  stall_cycles_before_last_ =
      stall_cycles_ - pattern.stall_cycles + pattern.stall_cycles_before_last;
  bytes_ += records * pattern.used_bytes;
  lanes_ += records * pattern.lanes;
  unsent_segments_ += records * pattern.segments;
}

void MemorySystem::Access::end_alike() {
  alike_.most = 0;
  const uint32_t records = std::exchange(alike_.count, 0);
  if (records == 0) return;
  const LinePattern& pattern = *alike_.pattern;
  count(pattern, records);
  requested_bytes() += uint64_t{records} * pattern.used_bytes;
  const size_t lines = size_t{records} * pattern.num_lines;
  for (size_t at = 0; at < lines && !(pattern.is_whole && is_whole_); at += pattern.num_lines) {
    std::copy_n(memory_.coalescer_.sectors(pattern), pattern.num_lines, begin_sectors() + at);
  }
  unsent_lines_ += lines;
}

bool MemorySystem::Access::add_unlike(const TileRecord& record) {
  end_alike();
  Context& context = memory_.context_;
  Coalescer& coalescer = memory_.coalescer_;
  const uint32_t line_shift = context.line_shift;
  const Address first_lane = address_ + static_cast<Address>(record.offset_bytes);
  const Line first_line = first_lane >> line_shift;
  const LinePattern& pattern = coalescer.pattern(record.shape, site_.width_bytes, first_lane);
  const size_t num_lines = pattern.num_lines;
  const size_t most = memory_.most_lines_;
  if (context.timed && lines_ != 0 && lines_ + num_lines > most) return false;
  if (unsent_lines_ + num_lines > kMaxBatch) send();

  const Address start = first_line << line_shift;
  const auto [lowest, starts] =
      context.operands.starts_within(operand_, pattern.low_bytes, pattern.high_bytes);
  if (start - lowest < starts && num_lines <= kMaxBatch) [[likely]] {
    const size_t room =
        context.timed ? std::max<size_t>(most - lines_, num_lines) : kMaxBatch - unsent_lines_;
    alike_ = {&pattern,
              coalescer.offsets(pattern),
              memory_.batch_lines_.data() + unsent_lines_,
              address_ - (first_lane - start),
              (Address{1} << line_shift) - 1,
              lowest,
              starts,
              record.shape,
              0,
              static_cast<uint32_t>(room) / pattern.num_lines};
    add_alike(start);
    return true;
  }
  // It leaves the site's last operand, or is larger than a batch.
  count(pattern, 1);
  const Line* const offsets = coalescer.offsets(pattern);
  const Sectors* const sectors = coalescer.sectors(pattern);
  const Address low = start + static_cast<Address>(pattern.low_bytes);
  for (size_t i = 0; i < num_lines; ++i) {
    const Line line = first_line + offsets[i];
    const uint32_t owner =
        context.operands.find(std::max(low, line << line_shift), (line + 1) << line_shift);
    if (owner != operand_ || unsent_lines_ == kMaxBatch) send();
    operand_ = owner;
    requested_bytes() += coalescer.used_bytes(pattern)[i];
    if (!pattern.is_whole || !is_whole_) *begin_sectors() = sectors[i];
    memory_.batch_lines_[unsent_lines_++] = line;
  }
  return true;
}

// Where the next line's sectors go. They are kept only from the first line that is not whole.
Sectors* MemorySystem::Access::begin_sectors() {
  Sectors* const first = memory_.batch_sectors_.data();
  if (std::exchange(is_whole_, false)) {
    std::fill_n(first, unsent_lines_, (1 << memory_.context_.sectors) - 1);
  }
  return first + unsent_lines_;
}

MemorySystem::Access::Issued MemorySystem::Access::finish() {
  end_alike();
  send();
  if (!memory_.context_.timed) return {};
  const Stretch stretch = memory_.context_.clock.stretch();
  timing_.wait_until(now_ + stretch(from_cycles(stall_cycles_before_last_)));
  Time issuing = from_cycles(stall_cycles_);
  if (site_.operation == Operation::kAtomic) {
    issuing = std::max(issuing, duration(lanes_, memory_.machine_.cu.atomic_lanes_per_cycle));
  }
  const uint32_t instance = is_scalar_ ? from_.scalar_l1 : from_.cu;
  const Time taken_in = level_.array->accepted_at(instance);
  return {std::max(taken_in, now_ + stretch(issuing)),
          timing_.done,
          static_cast<uint32_t>(lines_),
          filled_,
          bytes_,
          level_.array->is_out_of_slots(instance)};
}

}  // namespace numaloc::sim
