// The links between partitions: a latency each way, and queues for their bandwidth.
#pragma once

#include <vector>

#include "sim/machine.hpp"
#include "sim/stage.hpp"

namespace numaloc::sim {

class Links {
 public:
  // With `ideal`, a round trip takes one cycle and never queues.
  Links(const LinkSpec& spec, uint32_t partitions, uint32_t line_bytes, bool ideal);

  // Adds to `timing` the round trips to the homes of a batch's lines.
  void cross(const Batch& batch, uint32_t sectors_per_line, Timing& timing);

 private:
  Server& server(uint32_t from, uint32_t to) {
    return servers_[from * from_stride_ + to * to_stride_];
  }

  uint32_t partitions_;
  uint32_t from_stride_, to_stride_;  // zero where the scope does not tell links apart
  Time round_trip_;
  std::vector<Server> servers_;
  std::array<Time, 2> request_service_ = {}, reply_service_ = {};  // without a line, and with one
};

}  // namespace numaloc::sim
