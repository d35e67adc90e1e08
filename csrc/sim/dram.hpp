// Each partition's memory: channels with a bandwidth, of banks that each keep one row open.
#pragma once

#include <optional>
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
  struct Places {
    PerLine<uint64_t> rows;
    PerLine<uint32_t> channels, banks;
  };
  struct Booking {
    Time last_on_bus = 0, last_activation = 0;
    size_t row_misses = 0;
  };

  void find_places(const Batch& batch, Places& places) const;
  // A line takes `moving` on the bus, and `opening` more if it misses its row.
  Booking book_lines(const Batch& batch, const Places& places, Time moving, Time opening);
  Booking book_sample(const Batch& batch, const Places& places, Time moving, Time opening);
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
  std::optional<double> row_miss_share_;  // from before the lines were sampled
  double load_ = 0;  // the share of the recent past in which the channels were busy
  Time load_measured_at_ = 0, busy_since_ = 0, load_delay_ = 0;
};

}  // namespace numaloc::sim
