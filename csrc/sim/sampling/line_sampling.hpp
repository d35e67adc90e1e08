// Lets only a sample of the lines go on to the L2, or past it.
//
// Each counts, and books every queue, for those of its batch that stayed behind. The caches beyond
// have shrunk to match, so they keep a line for as long as before.
#pragma once

#include <vector>

#include "sim/locator.hpp"
#include "sim/machine.hpp"
#include "sim/stage.hpp"

namespace numaloc::sim {

class LineSampling final : public Stage {
 public:
  // Whether the caches from the L2 on would take a fair sample.
  static bool suits(const MachineSpec& machine);
  // Of a timed batch. Larger batches than a chip's are quicker to simulate.
  static size_t most_lines(const MachineSpec& machine);

  LineSampling(const Context& context, Stage& below) : context_(context), below_(below) {}

  Timing serve(const Batch& batch) override;
  void begin_dispatch() { rows_.assign(context_.counters.rows.size(), {}); }

  // Of the batch that is on its way: the lines that `line` stands for, or none if it is not of its
  // sample. The search starts from `next`, which it moves on.
  std::span<const Line> find(Line line, size_t& next) const;

 private:
  // A batch with no sampled line takes as long as the last of its row did, and the next one stands
  // for it. After this many lines one goes anyway, since a few hot lines may all lack a sample.
  static constexpr uint32_t kMostOwedLines = 64;

  struct RowState {
    uint32_t owed_lines = 0;
    Timing last;  // from its start
  };

  size_t choose(const Batch& batch);

  const Context& context_;
  Stage& below_;
  std::vector<RowState> rows_;
  const Batch* whole_ = nullptr;
  size_t sampled_ = 0;           // 0 between batches
  PerLine<uint16_t> indices_{};  // of the sampled lines, in the whole batch
  PerLine<Line> lines_{};
  PerLine<Sectors> sectors_{};
};

// Gives memory the lines that a sample stands for, since its rows and channels depend on them all.
// A missed line stands for those nearest to it in its batch, and an evicted one for its group.
class LineRestoring final : public Stage {
 public:
  LineRestoring(const Context& context, const Locator& locator, Stage& below)
      : context_(context), locator_(locator), below_(below) {}

  void follow(const LineSampling& sampling) { sampling_ = &sampling; }
  Timing serve(const Batch& sample) override;

 private:
  const Context& context_;
  const Locator& locator_;
  Stage& below_;
  const LineSampling* sampling_ = nullptr;
  PerLine<Line> lines_{};
  PerLine<Sectors> sectors_{};
  Homes homes_{};
};

}  // namespace numaloc::sim
