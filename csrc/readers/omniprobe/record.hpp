#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "trace/program.hpp"

namespace numaloc::omniprobe {

// What a JSON object or a CSV row says, apart from the kernel's name and the addresses.
struct Fields {
  uint64_t dispatch_id = 0, exec = 0, timestamp = 0;
  uint32_t line = 0, column = 0;
  Grid workgroup = {};
  uint32_t wave = 0;
  uint32_t xcc = 0, se = 0, cu = 0;
  uint32_t active_lanes = 0;  // 0 where not stated
  uint32_t operation = 0;     // an Operation, or 0 where not stated
  uint32_t num_lanes = 0;     // addresses listed; the JSON line of a CSV pair has none
  // The earliest JSON names neither kernel nor dispatch. So wide that the struct has no padding.
  uint64_t has_dispatch = 0;
};

struct Record : Fields {
  std::span<const Address> addresses() const { return {lanes, num_lanes}; }

  std::string_view kernel;
  alignas(32) Address lanes[kMaxLanes];
};

inline constexpr uint32_t kMaxWorkgroupIndex = INT32_MAX;
inline constexpr std::string_view kRowStart = "ADDRESS_MESSAGE,";

// How text turned out that might have been a record.
struct Outcome {
  enum Kind {
    kRecord,
    kOtherMessage,  // well-formed, but holds no addresses: consumed and ignored
    kNoise,         // never was a record
    kDamaged,
    kPastLimit,
  };
  Kind kind;
  std::string_view reason = {};  // static text, for the last two
};

}  // namespace numaloc::omniprobe
