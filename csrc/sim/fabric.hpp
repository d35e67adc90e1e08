// The stages that decide where a request goes.
#pragma once

#include "sim/links.hpp"
#include "sim/locator.hpp"

namespace numaloc::sim {

// Carries requests to their home partitions. A write to a replicated line goes to every copy.
class Fabric final : public Stage {
 public:
  Fabric(Context& context, const Locator& locator, Links& links, bool draws_power, Stage& home)
      : context_(context),
        locator_(locator),
        links_(links),
        draws_power_(draws_power),
        home_(home) {}

  Timing serve(const Batch& batch) override;

 private:
  Timing deliver(const Batch& batch);
  Timing update_copies(const Batch& batch);

  Context& context_;
  const Locator& locator_;
  Links& links_;
  bool draws_power_;  // for what crosses a link; otherwise DiePorts count all that leaves a die
  Stage& home_;
  Homes homes_{};
  PerLine<Line> replicated_lines_{};
  PerLine<Sectors> replicated_sectors_{};
};

// Sends requests for lines of the requester's own partition one way, and the rest another.
class Fork final : public Stage {
 public:
  Fork(const Locator& locator, Stage& local, Stage& remote)
      : locator_(locator), local_(local), remote_(remote) {}

  Timing serve(const Batch& batch) override;

 private:
  const Locator& locator_;
  Stage &local_, &remote_;
  Homes homes_{};
  std::array<PerLine<Line>, 2> branches_{};
  std::array<PerLine<Sectors>, 2> branch_sectors_{};
};

// What a die's own L2 sends out passes the die's port, and its writes a path that dies share.
class DiePorts final : public Stage {
 public:
  // With `pooled`, the dies have one port with the bandwidth of them all.
  DiePorts(Context& context, const MachineSpec& machine, bool pooled, Stage& below);

  Timing serve(const Batch& batch) override;

 private:
  Context& context_;
  Stage& below_;
  uint32_t dies_per_port_, dies_per_write_path_;
  Time port_service_ = 0, write_service_ = 0, atomic_service_ = 0, atomic_latency_ = 0;
  std::vector<Server> ports_, write_paths_;
  Server atomic_units_;
};

}  // namespace numaloc::sim
