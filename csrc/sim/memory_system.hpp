// Everything below the waves. The stages are chained as the machine's L2 requires:
//
//   requester side   L1 -> TLBs -> L2 -> die ports -> links -> LLC -> DRAM
//   home side        L1 -> TLBs -> links -> L2 -> LLC -> DRAM
//   both             L1 -> TLBs -> near L2, for remote lines -> links -> L2 -> LLC -> DRAM
#pragma once

#include <deque>
#include <memory>

#include "sim/cache.hpp"
#include "sim/coalescer.hpp"
#include "sim/links.hpp"
#include "sim/sampling/line_sampling.hpp"
#include "sim/simulator.hpp"

namespace numaloc::sim {

class MemorySystem {
 public:
  class Access;

  // `lines` bounds all that the run will touch.
  MemorySystem(const MachineSpec& machine, const Placement& placement, const RunOptions& options,
               LineRange lines);

  const Requester& requester(uint32_t die, uint32_t cu) const {
    return requesters_[die * machine_.cus_per_die + cu];
  }

  void begin_dispatch(const ScheduledDispatch& dispatch);
  // Flushes the caches that the machine flushes, and returns when that is done.
  Time end_dispatch(Time now);
  DispatchCounters& counters() { return context_.counters; }
  const CacheArray& l1s() const { return *l1_->array; }
  Clock& clock() { return context_.clock; }

  // For the rest of the dispatch, only 1 in 2^this of the lines goes on to the L2.
  void sample_lines(uint32_t line_halvings);
  uint32_t line_halvings() const { return context_.line_halvings; }

  // Puts an access's lines in the L2 and beyond, or with `past_l2` only beyond, and takes no time.
  // A write goes the whole way.
  void warm(const Requester& from, const Op& op, Address address, bool past_l2);
  // These write back dirty lines, and take no time either. Both need an LLC.
  void clean_l2s() { clean_untimed(levels_[levels_.size() - 2], false); }
  void flush_llc() { clean_l2s(), clean_untimed(levels_.back(), true); }
  bool was_written() const {
    return levels_.back().array->was_written() || (levels_.end() - 2)->array->was_written();
  }
  // Of a whole access, wherever it is.
  uint64_t requested_bytes(const Op& op);

 private:
  struct CacheLevel {
    Cache* cache;
    CacheArray* array;
    std::vector<Requester> owners;  // one for each instance
  };

  template <class Kind, class... Arguments>
  Kind& add_stage(Arguments&&... arguments);
  Cache& add_cache(const CacheSpec& spec, Cache::Role role, Stage& below);
  Stage& add_l2(Stage& memory_side, bool unified);
  Hints hints_for(const Site& site) const;
  void clean_untimed(const CacheLevel& level, bool empties);

  const MachineSpec& machine_;
  LineRange lines_;
  Context context_;
  Locator locator_;
  Links links_;
  Coalescer coalescer_;
  std::vector<Requester> requesters_;
  std::deque<CacheArray> arrays_;
  std::vector<std::unique_ptr<Stage>> stages_;
  std::deque<CacheLevel> levels_;  // nearest first
  const CacheLevel *l1_ = nullptr, *scalar_l1_ = nullptr;
  LineSampling *l2_ = nullptr, *past_l2_ = nullptr;

  size_t most_lines_ = kMaxLanes;  // of a timed batch
  const Program* program_ = nullptr;
  struct SiteState {
    uint32_t operand;  // that it touched last
    Hints hints;
  };
  std::vector<SiteState> sites_;
  alignas(64) std::array<Line, kMaxBatch + Coalescer::kLinesAtOnce> batch_lines_{};
  PerLine<Sectors> batch_sectors_{};
};

}  // namespace numaloc::sim
