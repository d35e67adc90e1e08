// The lines of NVBit's mem_trace, which most of its users edit. Fields are found by their labels,
// in any order, among other fields and the application's own output.
#pragma once

#include "readers/sass/warp_records.hpp"

namespace numaloc::nvbit {

inline constexpr size_t kPaddedBytes = 18;  // of an address: 0x and 16 digits

struct Line {
  enum Kind { kOther, kLaunch, kRecord } kind = kOther;
  const char* fault = nullptr;  // what is wrong with it, its addresses apart

  std::string process;  // its rank's labels, each ended by a newline; empty if it has none
  uint64_t context = 0;
  std::optional<uint64_t> id;  // of its launch; none up to NVBit 1.4
  sass::Header header;
  bool has_name = false;

  sass::WarpRecord record;
  bool has_warp = false;
  std::string_view addresses;
};

Line parse_line(std::string_view text);

// Returns what is wrong with a record's addresses, or null.
const char* parse_lanes(const Line& line, sass::Lanes& lanes);

// Whether a record that ends with `text` is whole, though no newline follows.
bool ends_whole(std::string_view text);

}  // namespace numaloc::nvbit
