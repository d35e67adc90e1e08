// Address translation, which a request needs once it has missed in the L1.
#pragma once

#include "sim/cache.hpp"
#include "sim/links.hpp"

namespace numaloc::sim {

// Reads a page-table entry. The upper levels are taken to be cached, so one read may be remote.
class PageWalker final : public Stage {
 public:
  PageWalker(Context& context, const TlbSpec& spec, const Locator& locator, Links& links,
             bool tables_with_data)
      : context_(context),
        spec_(spec),
        locator_(locator),
        links_(links),
        tables_with_data_(tables_with_data) {}

  Timing serve(const Batch& pages) override;

 private:
  Context& context_;
  TlbSpec spec_;
  const Locator& locator_;
  Links& links_;
  bool tables_with_data_;
  Homes homes_{};
};

// Lines that find no entry in their compute unit's TLB are tried again, one by one.
class Replays final : public Stage {
 public:
  Replays(Context& context, const MachineSpec& machine, Stage& below)
      : context_(context),
        service_(duration(machine.tlb->replay_cycles, 1)),
        servers_(machine.dies * machine.cus_per_die),
        below_(below) {}

  // Call before the batch's pages are looked up.
  void expect(const Batch& batch) { lines_ = batch.lines.size(); }
  // For the pages that missed.
  Timing serve(const Batch& pages) override;
  // Returns when the last of the expected lines has gone. They are replayed only once.
  Time replay(const Batch& pages);

 private:
  Context& context_;
  Time service_;
  std::vector<Server> servers_;
  size_t lines_ = 0;
  Stage& below_;
};

// A TLB for each compute unit, and a second one with its walkers for each die.
class Translation final : public Stage {
 public:
  Translation(Context& context, const MachineSpec& machine, LineRange lines,
              const PageWalker& walker, Stage& below);

  Timing serve(const Batch& batch) override;

 private:
  uint32_t page_lines_shift_;
  PageWalker walker_;
  CacheArray second_array_, first_array_;
  Cache second_;
  Replays replays_;
  Cache first_;
  Stage& below_;
  PerLine<Line> pages_{};
};

}  // namespace numaloc::sim
