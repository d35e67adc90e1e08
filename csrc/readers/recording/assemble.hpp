#pragma once

#include <optional>

#include "readers/recording/phantoms.hpp"
#include "support/progress.hpp"

namespace numaloc {

// A dispatch's program, and what was noticed on the way to it.
struct Assembly {
  std::optional<Program> program;  // none if every lane was dropped
  DroppedLanes dropped_lanes = {};
  uint32_t waves_per_workgroup = 0;
  PhantomDoubts doubts;
  uint64_t waves = 0, restarted_waves = 0;
  std::optional<uint32_t>
      wrapped_axis;  // along which 16-bit workgroup indices seem to have wrapped
};

struct AssemblyOptions {
  bool filter_lanes = true;
  std::optional<Grid> grid;
  NamedRanges named;
};

// Drops stray and phantom lanes, infers widths, assumes waits and finds loops.
Assembly assemble(Recording recording, const AssemblyOptions& options, Progress& progress);

}  // namespace numaloc
