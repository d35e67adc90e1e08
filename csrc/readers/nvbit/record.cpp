#include "readers/nvbit/record.hpp"

#include "readers/sass/words.hpp"

namespace numaloc::nvbit {
namespace {

constexpr std::string_view kSeparator = " - ";

std::string_view take_field(std::string_view& text) {
  // Dashes are rarer than spaces.
  size_t dash = text.find('-', 1);
  while (dash != text.npos && text.substr(dash - 1, 3) != kSeparator)
    dash = text.find('-', dash + 1);
  const std::string_view field = text.substr(0, dash == text.npos ? dash : dash - 1);
  text.remove_prefix(std::min(text.size(), field.size() + kSeparator.size()));
  return field;
}

// The tool's own form. Lanes mostly share their upper half, which is then only compared.
bool take_padded(std::string_view& text, Lanes& lanes) {
  constexpr size_t kStep = kPaddedBytes + 1, kUpperBytes = 10;
  constexpr size_t kAllBytes = sass::kWarpLanes * kStep - 1;
  if (text.size() < kAllBytes) return false;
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
  text.remove_prefix(kAllBytes);
  return sass::end_word(text);
}

bool take_unpadded(std::string_view& text, Lanes& lanes) {
  return std::all_of(lanes.begin(), lanes.end(), [&](Address& lane) {
    return text.starts_with("0x") && sass::take_hex_word(text, lane);
  });
}

// The items of an edited tool: Thread<lane>,<data>,<address>
bool take_thread_items(std::string_view text, Lanes& lanes) {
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

const char* parse_launch(std::string_view text, DispatchKey& key, sass::Header& header) {
  constexpr const char* kFault = "its launch cannot be read";
  // A demangled name may hold the separator, so its end is found from the right.
  const bool numbered = take(text, "MEMTRACE: CTX ");
  if (numbered && !take_number(text, key.context)) return kFault;
  const std::string_view opening = numbered ? "Kernel name " : "Kernel ";
  const size_t name = text.find(opening);
  const size_t name_end = text.rfind(numbered ? " - grid launch id " : " - grid size ");
  if (name == text.npos || name_end == text.npos || name_end < name + opening.size()) return kFault;
  header.kernel = text.substr(name + opening.size(), name_end - name - opening.size());

  text.remove_prefix(name_end + kSeparator.size());
  bool parsed = true;
  while (parsed && !text.empty()) {
    std::string_view field = take_field(text);
    if (take(field, "grid launch id ")) {
      parsed = take_integer(field, key.id.emplace());
    } else if (take(field, "grid size ")) {
      parsed = header.take_grid(field);
    } else if (take(field, "block size ")) {
      parsed = header.take_block(field);
    } else if (take(field, "nregs ")) {
      parsed = take_integer(field, header.registers);
    } else if (take(field, "shmem ")) {
      parsed = take_integer(field, header.shared_bytes);
    }
  }
  return parsed && (key.id || !numbered) ? nullptr : kFault;
}

const char* parse_record(std::string_view text, Record& record) {
  bool has_block = false, has_slot = false, parsed = true;
  while (parsed && !text.empty()) {
    if (!record.opcode.empty() && text.starts_with("0x")) {
      record.addresses = text;
      break;
    }
    std::string_view field = take_field(text);
    if (take(field, "MEMTRACE: CTX ")) {
      parsed = !has_block && take_number(field, record.launch.context) && field.empty();
    } else if (take(field, "grid_launch_id ")) {
      parsed = sass::take_decimal_word(field, record.launch.id.emplace());
    } else if (take(field, "CTA ")) {
      parsed = !has_block && sass::take_triple(field, record.block) && field.empty();
      has_block = true;
    } else if (take(field, "warp ")) {
      parsed = has_slot = sass::take_decimal_word(field, record.slot) && record.slot < kMaxWaves;
    } else if (uint64_t pc; take(field, "pc ") && take_number(field, pc)) {
      record.pc = static_cast<uint32_t>(pc);
    } else if (record.opcode.empty()) {
      if (sass::is_opcode(field)) record.opcode = field;
    } else if (const size_t items = field.find("Thread"); items != field.npos && text.empty()) {
      record.addresses = field.substr(items);
    }
  }
  if (!parsed || !has_block || !has_slot) return "its launch, thread block or warp cannot be read";
  return record.addresses.empty() ? "it has no opcode or no addresses" : nullptr;
}

const char* parse_lanes(std::string_view addresses, Lanes& lanes) {
  if (addresses.starts_with("Thread")) {
    return take_thread_items(addresses, lanes) ? nullptr : "one of its threads cannot be read";
  }
  constexpr const char* kFault = "it does not have 32 addresses";
  // Where addresses are padded to 16 digits, a shorter one was cut, and would still parse.
  const bool padded = addresses.find(' ') == kPaddedBytes;
  if (!(padded ? take_padded(addresses, lanes) : take_unpadded(addresses, lanes))) return kFault;
  // Edited tools add fields here too.
  return addresses.empty() || addresses.starts_with("- ") ? nullptr : kFault;
}

}  // namespace numaloc::nvbit
