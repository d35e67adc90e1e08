// The lines of NVBit's mem_trace tool: fields joined by " - ", among the application's own output.
#pragma once

#include "readers/sass/dispatch.hpp"

namespace numaloc::nvbit {

inline constexpr size_t kPaddedBytes = 18;  // of an address: 0x and 16 digits

// Up to NVBit 1.4 lines have neither a context nor an id.
struct DispatchKey {
  uint64_t context = 0;
  std::optional<uint64_t> id;
};

struct Record {
  DispatchKey launch;
  Grid block = {};
  uint32_t slot = 0;  // the warp's place on its SM, not its index in the block
  uint32_t pc = 0;    // only from edited tools
  std::string_view opcode;
  std::string_view addresses;
};

using Lanes = std::array<Address, sass::kWarpLanes>;

// Each returns what is wrong with the text, or null.
const char* parse_launch(std::string_view text, DispatchKey& key, sass::Header& header);
const char* parse_record(std::string_view text, Record& record);
// Inactive lanes are 0.
const char* parse_lanes(std::string_view addresses, Lanes& lanes);

}  // namespace numaloc::nvbit
