// Each partition's memory: channels with a bandwidth, of banks that each keep one row open.
#pragma once

#include <vector>

#include "sim/machine.hpp"
#include "sim/stage.hpp"
#include "support/divisor.hpp"

namespace numaloc::sim {

class Dram final : public Stage {
 public:
  Dram(Context& context, const MemorySpec& spec, uint32_t partitions);

  Timing serve(const Batch& batch) override;

 private:
  Timing time_accesses(const Batch& batch, uint32_t sectors);
  Time load_delay(Time now, Time service);

  struct Bank {
    uint64_t open_row = UINT64_MAX;
    Time activated_at = 0;
  };

  Context& context_;
  MemorySpec spec_;
  Reciprocal channels_per_partition_;
  Reciprocal stripe_lines_;  // a stripe is one row of each of a partition's channels
  Time read_service_, write_service_, streaming_service_;  // of a line
  std::vector<Server> channels_;
  std::vector<Bank> banks_;
  double load_ = 0;  // the share of the recent past in which the channels were busy
  Time load_measured_at_ = 0, busy_since_ = 0, load_delay_ = 0;
};

}  // namespace numaloc::sim
