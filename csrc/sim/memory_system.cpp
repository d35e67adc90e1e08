#include "sim/memory_system.hpp"

#include <ranges>
#include <utility>

#include "sim/access.hpp"
#include "sim/dram.hpp"
#include "sim/fabric.hpp"
#include "sim/translation.hpp"

namespace numaloc::sim {

using enum Cache::Policy;

template <class Kind, class... Arguments>
Kind& MemorySystem::add_stage(Arguments&&... arguments) {
  stages_.push_back(std::make_unique<Kind>(std::forward<Arguments>(arguments)...));
  return static_cast<Kind&>(*stages_.back());
}

MemorySystem::MemorySystem(const MachineSpec& machine, const Placement& placement,
                           const RunOptions& options, LineRange lines)
    : machine_(machine),
      lines_(lines),
      context_{
          options.timed,      machine.line_shift, 1u << (machine.line_shift - machine.sector_shift),
          machine.partitions, options.observer,   Clock(machine)},
      locator_(placement, machine.line_shift),
      links_(machine.link, machine.partitions, 1u << machine.line_shift, options.ideal_links),
      coalescer_(machine) {
  for (uint32_t die = 0; die < machine.dies; ++die) {
    for (uint32_t cu = 0; cu < machine.cus_per_die; ++cu) {
      requesters_.push_back({die * machine.cus_per_die + cu,
                             die * machine.scalar_l1s_per_die() + cu / machine.cus_per_scalar_l1,
                             die, die / (machine.dies / machine.partitions)});
    }
  }

  Stage* below = &add_stage<Dram>(context_, machine.memory, machine.partitions);
  LineRestoring& restoring = add_stage<LineRestoring>(context_, locator_, *below);
  if (options.fast) below = &restoring;
  if (machine.llc) {
    const Cache::Policy policy = machine.llc_writes_through ? kWriteThrough : kWriteBack;
    below = &add_cache(*machine.llc, {kLlc, policy, nullptr}, *below);
  }
  below = &add_l2(*below, options.unified);
  l2_ = &add_stage<LineSampling>(context_, *below);
  restoring.follow(*l2_);
  if (options.fast) below = l2_;
  // Translation changes nothing but times.
  if (machine.tlb && options.timed) {
    const PageWalker walker(context_, *machine.tlb, locator_, links_,
                            options.page_tables_with_data);
    below = &add_stage<Translation>(context_, machine, lines, walker, *below);
  }
  add_cache(machine.l1, {kL1, kWriteAround, &Requester::cu}, *below);
  l1_ = &levels_.front();
  if (machine.scalar_l1) {
    const auto cus = static_cast<uint32_t>(requesters_.size());
    add_cache(*machine.scalar_l1, {kL1, kWriteAround, &Requester::scalar_l1, cus}, *below);
    scalar_l1_ = &levels_.front();
  }
}

Cache& MemorySystem::add_cache(const CacheSpec& spec, Cache::Role role, Stage& below) {
  if (!role.owner) role.locator = &locator_;
  const auto owner = role.owner ? role.owner : &Requester::partition;
  std::vector<Requester> owners;
  for (const Requester& each : requesters_) {
    if (each.*owner == owners.size()) owners.push_back(each);
  }
  CacheArray& array = arrays_.emplace_back(spec, owners.size(), lines_, context_.timed);
  Cache& cache = add_stage<Cache>(context_, array, role, below);
  levels_.push_front({&cache, &array, std::move(owners)});
  return cache;
}

Stage& MemorySystem::add_l2(Stage& memory_side, bool unified) {
  if (machine_.l2_side == L2Side::kRequester) {
    Stage& fabric = add_stage<Fabric>(context_, locator_, links_, false, memory_side);
    past_l2_ = &add_stage<LineSampling>(context_, fabric);
    Cache::Role role = {kL2, kWriteBack, unified ? &Requester::chip : &Requester::die};
    role.passes_atomics = machine_.atomics.has_value();
    CacheSpec spec = machine_.l2;
    if (unified) {
      spec.lines *= machine_.dies;
      spec.lines_per_cycle *= machine_.dies;
      spec.misses_in_flight *= machine_.dies;
    }
    return add_cache(spec, role, add_stage<DiePorts>(context_, machine_, unified, fabric));
  }
  Stage& home = add_cache(machine_.l2, {kL2, kWriteBack, nullptr}, memory_side);
  Stage& fabric = add_stage<Fabric>(context_, locator_, links_, !unified, home);
  past_l2_ = &add_stage<LineSampling>(context_, fabric);
  if (machine_.l2_side == L2Side::kHome || unified) return fabric;
  const Cache::Role near_role = {kL2, kCopy, &Requester::partition, 0, &locator_, &memory_side};
  Stage& near = add_stage<Cache>(context_, arrays_.back(), near_role, fabric);
  return add_stage<Fork>(locator_, fabric, near);
}

Hints MemorySystem::hints_for(const Site& site) const {
  using enum CachePolicy;
  const CachePolicy policy = machine_.cache_modifiers ? site.cache_policy : kUnknown;
  if (site.operation == Operation::kWrite) return {false, policy == kCs, policy == kWt};
  if (site.operation == Operation::kAtomic) return {};
  const bool is_copy = site.to_lds == Known::kYes;
  const bool streams = policy == kCg || policy == kCs;
  return {streams || policy == kCv || (is_copy && !machine_.l1_holds_lds_loads), streams};
}

void MemorySystem::begin_dispatch(const ScheduledDispatch& dispatch) {
  sample_lines(0);
  program_ = dispatch.program;
  coalescer_.reset(*program_);
  l1_->array->set_aside(dispatch.l1_lds_bytes >> machine_.line_shift);
  context_.operands = dispatch.operands;
  context_.counters = {};
  context_.counters.rows.resize(row_of(dispatch.operands.none(), true) + 1);
  context_.counters.link_sectors.resize(machine_.partitions * machine_.partitions);
  l2_->begin_dispatch(), past_l2_->begin_dispatch();
  sites_.clear();
  for (const Site& site : program_->columns().sites) sites_.push_back({0, hints_for(site)});
}

void MemorySystem::sample_lines(uint32_t line_halvings) {
  if (std::exchange(context_.line_halvings, line_halvings) == line_halvings) return;
  most_lines_ = line_halvings == 0 ? kMaxLanes : LineSampling::most_lines(machine_);
  for (const CacheLevel& level : levels_ | std::views::drop(scalar_l1_ ? 2 : 1))
    level.cache->resample(level.owners);
}

void MemorySystem::warm(const Requester& from, const Op& op, Address address, bool past_l2) {
  context_.timed = false, context_.warming = true;
  Access access(*this, from, op, address, 0);
  if (!writes(access.site_.operation)) access.entry_ = past_l2 ? past_l2_ : l2_;
  for (const TileRecord& record : program_->tile(op.argument)) access.add(record);
  access.finish();
  context_.timed = true, context_.warming = false;
}

void MemorySystem::clean_untimed(const CacheLevel& level, bool empties) {
  context_.timed = false, context_.warming = true;
  level.cache->clean(level.owners, 0, empties);
  context_.timed = true, context_.warming = false;
}

uint64_t MemorySystem::requested_bytes(const Op& op) {
  uint64_t bytes = 0;
  for (const TileRecord& record : program_->tile(op.argument)) {
    bytes += coalescer_.pattern(record.shape, program_->site(op).width_bytes, 0).used_bytes;
  }
  return bytes;
}

Time MemorySystem::end_dispatch(Time now) {
  for (const CacheLevel& level : levels_) {
    const CacheSpec& spec = level.array->spec();
    if (spec.flushed || spec.cleaned) now = level.cache->clean(level.owners, now, spec.flushed);
  }
  if (context_.observer) context_.observer->on_dispatch_end();
  return now;
}

}  // namespace numaloc::sim
