#include <bit>

#include "readers/nvbit/line.hpp"
#include "readers/sass/words.hpp"

namespace numaloc::nvbit {
namespace {

using sass::Lanes;

// The tool's own form. Lanes mostly share their upper half, which is then only compared.
bool parse_padded(std::string_view text, Lanes& lanes) {
  constexpr size_t kStep = kPaddedBytes + 1, kUpperBytes = 10;
  if (text.size() != sass::kWarpLanes * kStep - 1) return false;
  const char* at = text.data();
  uint32_t upper = 0, lower;
  for (size_t lane = 0; lane < lanes.size(); ++lane, at += kStep) {
    if (lane > 0 && at[-1] != ' ') return false;
    if (lane == 0 || std::memcmp(at, at - kStep, kUpperBytes) != 0) {
      if (at[0] != '0' || at[1] != 'x' || !parse_hex8(at + 2, upper)) return false;
    }
    if (!parse_hex8(at + kUpperBytes, lower)) return false;
    lanes[lane] = Address{upper} << 32 | lower;
  }
  return true;
}

// All 32 lanes, or just those of the mask.
bool parse_list(std::string_view text, uint32_t mask, Lanes& lanes) {
  // Where addresses are padded with zeros, a shorter one was cut, and would still parse.
  const bool padded = text.starts_with("0x00") && text.find_first_of(" \t,") == kPaddedBytes;
  Lanes listed;
  size_t count = 0;
  for (; !text.empty(); ++count) {
    const size_t before = text.size();
    if (count == listed.size()) return false;
    if (take(text, "(nil)")) {
      listed[count] = 0;
    } else if (!take_number(text, listed[count]) ||
               (padded && before - text.size() != kPaddedBytes)) {
      return false;
    }
    const size_t gap = std::min(text.find_first_not_of(" \t,"), text.size());
    if (gap == 0 && !text.empty()) return false;
    text.remove_prefix(gap);
  }
  if (count == listed.size()) mask = UINT32_MAX;
  if (count != static_cast<size_t>(std::popcount(mask))) return false;
  for (size_t lane = 0, next = 0; lane < lanes.size(); ++lane) {
    lanes[lane] = mask >> lane & 1 ? listed[next++] : 0;
  }
  return true;
}

// Thread<lane>,<data>,<address>
bool parse_thread_items(std::string_view text, Lanes& lanes) {
  lanes = {};
  while (!text.empty()) {
    uint32_t lane;
    if (!take(text, "Thread") || !take_integer(text, lane) || lane >= lanes.size()) return false;
    std::string_view item = sass::take_word(text);
    const size_t comma = item.rfind(',');
    if (comma == item.npos || comma == 0) return false;
    item.remove_prefix(comma + 1);
    if (!sass::take_hex_word(item, lanes[lane])) return false;
  }
  return true;
}

}  // namespace

const char* parse_lanes(const Line& line, Lanes& lanes) {
  if (line.addresses.starts_with("Thread")) {
    return parse_thread_items(line.addresses, lanes) ? nullptr
                                                     : "one of its threads cannot be read";
  }
  const bool parsed =
      parse_padded(line.addresses, lanes) || parse_list(line.addresses, line.record.mask, lanes);
  return parsed ? nullptr : "it does not have 32 addresses, nor one for each lane of a mask";
}

bool ends_whole(std::string_view text) {
  text = sass::trimmed(text);
  return text.size() > kPaddedBytes && text.substr(text.size() - kPaddedBytes - 1, 3) == " 0x";
}

}  // namespace numaloc::nvbit
