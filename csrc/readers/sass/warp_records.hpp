#pragma once

#include "readers/sass/dispatch.hpp"

namespace numaloc::sass {

using Lanes = std::array<Address, kWarpLanes>;  // 0 where inactive

// One memory operand of one instruction, as the tools that log only addresses give it.
struct WarpRecord {
  Grid block = {};
  uint32_t warp = 0;  // any number that tells a block's warps apart
  uint32_t pc = 0;
  uint32_t mask = UINT32_MAX;
  uint32_t width_bytes = 0;  // counts only if the opcode has lost its suffixes
  std::string_view opcode;
};

// Builds a dispatch from such records. With no registers to go by, its waits are assumed.
class WarpRecords {
 public:
  // Returns what is wrong with the record, or null.
  const char* add(const WarpRecord& record, Lanes& lanes);
  ParsedDispatch finish() &&;

  DispatchBuilder builder;

 private:
  struct Warp {
    std::optional<uint32_t> stream;  // none past the limit on a block's warps
    bool loads_in_flight = false;
    std::optional<Address> copy_destination = {};  // of an LDGSTS whose source is yet to come
  };

  Opcode opcode_of(const WarpRecord& record);
  Warp& warp_of(const WarpRecord& record);
  bool is_copy_destination(Warp& warp, Address first_lane);

  std::map<std::string, Opcode, std::less<>> opcodes_;
  Interner<std::array<uint32_t, 4>> blocks_, warp_keys_;
  std::vector<uint32_t> warps_in_block_;
  std::vector<Warp> warps_;
};

}  // namespace numaloc::sass
