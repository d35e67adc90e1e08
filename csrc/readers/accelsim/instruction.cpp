#include "readers/accelsim/instruction.hpp"

#include <algorithm>

#include "readers/sass/words.hpp"

namespace numaloc::accelsim {
namespace {

using namespace sass;

constexpr uint32_t kZeroRegister = 255;
constexpr uint32_t kMaxOperands = 16;
constexpr size_t kMaxPrefixWords = 14;
constexpr size_t kCachedInstructions = 1 << 15;
constexpr uint16_t kUnseen = UINT16_MAX;
constexpr uint32_t kMaxBulkBytes = 1 << 20;  // four times any SM's shared memory

enum Mode : uint32_t { kList, kStride, kDeltas, kBulkList, kBulkDeltas };

// Counts back from the mask, which a digit and then a register or the opcode follow.
size_t count_prefix_words(std::string_view text) {
  take_word(text);
  for (size_t words = 0; words <= kMaxPrefixWords; ++words) {
    const std::string_view mask = take_word(text);
    std::string_view rest = text;
    uint32_t bits;
    if (mask.size() == 8 && parse_hex8(mask.data(), bits) && take_word(rest).size() == 1 &&
        is_opcode(take_word(rest))) {
      return words;
    }
  }
  return 0;
}

// Block and warp, then perhaps seven words on the cluster and two on the core.
bool is_raw_prefix(size_t words) { return words == 4 || words == 6 || words == 11 || words == 13; }

// Collects the vector registers, and passes over uniform and predicate ones.
bool take_registers(std::string_view& text, std::vector<uint32_t>& numbers) {
  uint32_t count;
  if (!take_decimal_word(text, count) || count > kMaxOperands) return false;
  while (count-- > 0) {
    const bool is_vector = take(text, "R");
    if (!is_vector && !take(text, "UR") && !take(text, "UP") && !take(text, "P")) return false;
    uint32_t number;
    if (!take_decimal_word(text, number)) return false;
    if (is_vector && number < kZeroRegister) numbers.push_back(number);
  }
  return true;
}

// A wide operand is logged by its first register only.
void find_registers(const std::vector<uint32_t>& destinations, const std::vector<uint32_t>& sources,
                    Instruction& instruction) {
  const Opcode& opcode = instruction.opcode;
  const uint32_t data_registers = std::max(1u, opcode.width_bytes / kRegisterBytes);
  for (const uint32_t first : destinations) instruction.written.add(first, data_registers);
  instruction.used = instruction.written;
  const bool is_memory = instruction.stated_width_bytes > 0;
  for (size_t at = 0; at < sources.size(); ++at) {
    uint32_t count = data_registers;
    if (opcode.role == Role::kMatrix) count = 2;
    if (is_memory && at == 0) count = opcode.role == Role::kGlobal ? 2 : 1;
    instruction.used.add(sources[at], sources[at] % count == 0 ? count : 1);
  }
  // No destination proves nothing, since tracers miss one that follows a predicate.
  if (opcode.operation == Operation::kAtomic && instruction.written.meets(instruction.written)) {
    instruction.opcode.modifiers.result_used = Known::kYes;
  }
  // Compilers load constants with an HFMA2 of the zero register.
  if (sources.empty() && opcode.role == Role::kVector) instruction.opcode.flops = 0;
}

bool take_list(std::string_view& text, std::vector<Address>& addresses) {
  return std::all_of(addresses.begin(), addresses.end(),
                     [&](Address& address) { return take_hex_word(text, address); });
}

bool take_deltas(std::string_view& text, Address address, std::vector<Address>& addresses) {
  for (size_t at = 0; at < addresses.size(); ++at) {
    int64_t delta = 0;
    if (at > 0 && !take_decimal_word(text, delta)) return false;
    addresses[at] = address += static_cast<Address>(delta);
  }
  return true;
}

const char* take_addresses(std::string_view& text, Line& line) {
  constexpr const char* kTooFew = "it has fewer addresses than active lanes";
  uint32_t mode;
  if (!take_decimal_word(text, mode) || mode > kDeltas) return "its address mode is not 0, 1 or 2";
  line.addresses.resize(line.active_lanes);
  if (mode == kList) return take_list(text, line.addresses) ? nullptr : kTooFew;
  Address address;
  if (!take_hex_word(text, address)) return kTooFew;
  if (mode == kDeltas) return take_deltas(text, address, line.addresses) ? nullptr : kTooFew;
  int32_t stride;
  if (!take_decimal_word(text, stride)) return kTooFew;
  for (Address& lane : line.addresses) {
    lane = address;
    address += static_cast<Address>(int64_t{stride});
  }
  return nullptr;
}

// mbarrier multicast [blocks] bytes out-of-bounds-bytes mode [base] count addresses-or-deltas
bool take_bulk_addresses(std::string_view& text, uint32_t element_bytes, Line& line) {
  uint32_t multicast, mode;
  uint64_t blocks, all_bytes, outside_bytes, elements;
  Address base = 0;
  if (!take_hex_word(text, line.mbarrier) || !take_decimal_word(text, multicast) ||
      (multicast && !take_hex_word(text, blocks)) || !take_decimal_word(text, all_bytes) ||
      !take_decimal_word(text, outside_bytes) || !take_decimal_word(text, mode) ||
      (mode != kBulkList && (mode != kBulkDeltas || !take_hex_word(text, base))) ||
      !take_decimal_word(text, elements)) {
    return false;
  }
  line.multicast = multicast != 0;
  // Elements outside the tensor are counted but not listed.
  const uint64_t outside = outside_bytes / element_bytes;
  if (elements > kMaxBulkBytes / element_bytes || outside > elements) return false;
  line.addresses.resize(elements - outside);
  return mode == kBulkList ? take_list(text, line.addresses)
                           : take_deltas(text, base, line.addresses);
}

}  // namespace

void Registers::add(uint32_t first, uint32_t count) {
  for (uint32_t number = first; number < std::min(first + count, kZeroRegister); ++number) {
    words[number / 64] |= uint64_t{1} << number % 64;
  }
}

Registers& Registers::operator|=(const Registers& other) {
  for (size_t at = 0; at < words.size(); ++at) words[at] |= other.words[at];
  return *this;
}

const char* LineParser::parse(std::string_view text, bool raw, Line& line) {
  if (prefix_words_ != kUnknown) return parse_with_prefix(text, prefix_words_, raw, line);
  const size_t words = count_prefix_words(text);
  if (raw && !is_raw_prefix(words) && !is_raw_prefix(words - 1)) {
    return "it does not start with a thread block and a warp";
  }
  if (raw) has_source_lines = !is_raw_prefix(words);
  const char* fault = parse_with_prefix(text, words, raw, line);
  if (!fault) prefix_words_ = words;
  return fault;
}

const char* LineParser::parse_with_prefix(std::string_view text, size_t prefix_words, bool raw,
                                          Line& line) {
  constexpr const char* kNotAnInstruction = "it is not an instruction line";
  uint64_t prefix[kMaxPrefixWords];
  for (size_t at = 0; at < prefix_words; ++at) {
    if (!take_digits<10, 10>(text, prefix[at]) || prefix[at] > UINT32_MAX || !end_word(text))
      return kNotAnInstruction;
  }
  if (raw) {
    if (prefix_words < 4) return kNotAnInstruction;
    std::copy_n(prefix, 3, line.block.begin());
    line.warp = static_cast<uint32_t>(prefix[3]);
  }
  line.source_line =
      has_source_lines && prefix_words > 0 ? static_cast<uint32_t>(prefix[prefix_words - 1]) : 0;

  uint64_t pc;
  if (!take_hex_word(text, pc) || text.size() < 8) return kNotAnInstruction;
  // Instructions take 8 bytes before Volta and 16 since.
  const size_t slot = pc / 8 % kCachedInstructions;
  if (slot >= by_pc_.size()) by_pc_.resize(slot + 1, kUnseen);
  if (by_pc_[slot] == kUnseen) {
    by_pc_[slot] = static_cast<uint16_t>(seen_.size());
    seen_.emplace_back();
  }
  Seen& seen = seen_[by_pc_[slot]];
  line.pc = static_cast<uint32_t>(pc);
  line.instruction = &seen.instruction;
  line.addresses.clear();
  if (text != seen.line) {
    seen.line.clear();
    std::string_view rest = text.substr(8);
    uint32_t mask;
    if (!parse_hex8(text.data(), mask) || !end_word(rest)) return kNotAnInstruction;
    if (!take_instruction(rest, seen.instruction)) {
      return "its registers, opcode or width cannot be read";
    }
    line.active_lanes = seen.active_lanes = static_cast<uint32_t>(std::popcount(mask));
    const Opcode& opcode = seen.instruction.opcode;
    if (mask != 0 && seen.instruction.stated_width_bytes != 0) {
      if (opcode.may_be_global()) return take_addresses(rest, line);
      if (opcode.role == Role::kBulkCopy) {
        if (take_bulk_addresses(rest, seen.instruction.stated_width_bytes, line)) return nullptr;
        return "its TMA transfer is not in the layout of tracer versions 5 and 6";
      }
    }
    seen.line = text;
    seen.tail_bytes = static_cast<uint32_t>(rest.size());
  }
  line.active_lanes = seen.active_lanes;
  line.tail = text.substr(text.size() - seen.tail_bytes);
  return nullptr;
}

bool LineParser::take_instruction(std::string_view& text, Instruction& cached) {
  if (std::string_view rest = text;
      !cached.text.empty() && take(rest, cached.text) && end_word(rest)) {
    text = rest;
    return true;
  }
  const std::string_view start = text;
  Instruction parsed;
  std::vector<uint32_t> destinations, sources;
  if (!take_registers(text, destinations)) return false;
  parsed.name = take_word(text);
  if (!is_opcode(parsed.name) || !take_registers(text, sources)) return false;
  if (parsed.name.find("GMMA") != parsed.name.npos) {
    // Its commit flag; older tracers write only the width, which is 0.
    take_word(text);
  } else if (!take_decimal_word(text, parsed.stated_width_bytes)) {
    return false;
  }
  parsed.text = trimmed(start.substr(0, start.size() - text.size()));
  parsed.opcode = classify(parsed.name);
  find_registers(destinations, sources, parsed);
  cached = std::move(parsed);
  return true;
}

}  // namespace numaloc::accelsim
