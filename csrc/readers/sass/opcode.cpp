#include "readers/sass/opcode.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "readers/text.hpp"

namespace numaloc::sass {
namespace {

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

const std::unordered_map<std::string_view, Opcode>& known_opcodes() {
  static const auto table = [] {
    std::unordered_map<std::string_view, Opcode> opcodes;
    const auto add = [&](std::string_view names, const Opcode& opcode) {
      while (!names.empty()) opcodes[take_until(names, ' ')] = opcode;
    };
    using enum Operation;
    add("LDG LDGMC", {Role::kGlobal, kRead});
    add("STG", {Role::kGlobal, kWrite});
    add("ATOMG REDG", {Role::kGlobal, kAtomic});
    add("LD", {Role::kGeneric, kRead});
    add("ST", {Role::kGeneric, kWrite});
    add("ATOM RED", {Role::kGeneric, kAtomic});
    add("LDGSTS", {Role::kAsyncCopy, kRead});
    add("UTMALDG UBLKCP", {Role::kBulkCopy, kRead});
    add("UTMASTG", {Role::kBulkCopy, kWrite});
    add("UTMAREDG UBLKRED", {Role::kBulkCopy, kAtomic});
    add("UTMAPF UBLKPF", {Role::kBulkOther});
    add("LDS LDSM LDSLK", {Role::kShared, kRead});
    add("STS STSM STSCUL STAS", {Role::kShared, kWrite});
    add("ATOMS REDAS", {Role::kShared, kAtomic});
    add("LDL", {Role::kLocal, kRead});
    add("STL", {Role::kLocal, kWrite});
    add("TEX TEXS TLD TLDS TLD4 TLD4S TXD SULD SULDGA SUST SUSTGA SUATOM SURED", {Role::kTexture});
    add("BAR", {Role::kBarrier});
    add("EXIT", {Role::kExit});
    add("LDGDEPBAR", {Role::kCommitCopies});
    add("DEPBAR", {Role::kAwaitCopies});
    add("HMMA IMMA DMMA BMMA QMMA OMMA HGMMA IGMMA BGMMA QGMMA", {Role::kMatrix});
    add("UTCHMMA UTCIMMA UTCQMMA UTCMXQMMA UTCOMMA", {Role::kMatrix});
    add("BRA BRX JMP JMX CALL CAL RET NOP BSSY BSYNC BREAK BMOV SSY SYNC PBK BRK YIELD "
        "WARPSYNC WARPGROUP MEMBAR FENCE ERRBAR SYNCS ARRIVES S2UR R2UR LDC LDCU CCTL CCTLL QSPC "
        "REPLAY_START REPLAY_END",
        {Role::kScalar});
    add("FADD FADD32I FMUL FMUL32I DADD DMUL", {.flops = 1});
    add("FFMA FFMA32I DFMA HADD2 HADD2_32I HMUL2 HMUL2_32I", {.flops = 2});
    add("HFMA2 HFMA2_32I", {.flops = 4});
    return opcodes;
  }();
  return table;
}

// A bare number of bits (.128) decides, else a type (.S16, .F64, .BF16x2). LTC128B is neither.
uint32_t width_bytes(std::string_view suffixes) {
  uint32_t width = kRegisterBytes;
  while (!suffixes.empty()) {
    std::string_view suffix = take_until(suffixes, '.');
    const bool typed =
        take(suffix, "U") || take(suffix, "S") || take(suffix, "F") || take(suffix, "BF");
    uint16_t bits = 0;
    uint8_t elements = 1;
    if (!take_integer(suffix, bits) || (take(suffix, "x") && !take_integer(suffix, elements))) {
      continue;
    }
    const uint32_t all_bits = uint32_t{bits} * elements;
    if (!suffix.empty() || !std::has_single_bit(all_bits) || all_bits < 8 || all_bits > 256)
      continue;
    width = all_bits / 8;
    if (!typed) break;
  }
  return width;
}

// The shape is written 64x128x16, or run together as 16816 (M is 8 or 16, and N is 8).
uint32_t matrix_flops(std::string_view name, std::string_view suffixes) {
  for (std::string_view rest = suffixes; !rest.empty();) {
    const std::string_view suffix = take_until(rest, '.');
    std::string_view text = suffix;
    uint16_t m = 0, n = 8, k = 0;
    if (suffix.find('x') != suffix.npos) {
      if (!take_integer(text, m) || !take(text, "x") || !take_integer(text, n)) continue;
      take(text, "x");
    } else {
      m = take(text, "168") ? 16 : take(text, "88") ? 8 : 0;
    }
    if (m == 0 || !take_integer(text, k) || std::max({m, n, k}) > 512) continue;
    const uint32_t flops = 2u * m * n * k;
    // The four warps of a warpgroup each issue the same GMMA.
    if (name.ends_with("GMMA")) return flops / 4;
    // Volta does four such products per warp, in four steps for F32 sums and in two for F16.
    const bool two_steps = suffixes.find("STEP") != suffixes.npos && rest.starts_with("F16");
    return two_steps ? 2 * flops : flops;
  }
  return 0;
}

// Whether one of the space-separated `wanted` is among the suffixes.
bool has_any(std::string_view suffixes, std::string_view wanted) {
  while (!suffixes.empty()) {
    const std::string_view suffix = take_until(suffixes, '.');
    for (std::string_view rest = wanted; !rest.empty();) {
      if (take_until(rest, ' ') == suffix) return true;
    }
  }
  return false;
}

// Of two input types, the wider.
MatrixType matrix_type(std::string_view name, std::string_view suffixes) {
  using enum MatrixType;
  switch (name[0]) {
    case 'D':
      return kFp64;
    case 'H':
      return has_any(suffixes, "TF32") ? kTf32 : has_any(suffixes, "BF16") ? kBf16 : kFp16;
    case 'I':
      return has_any(suffixes, "S4 U4") ? kUnknown : kInt8;
    case 'Q':
      if (has_any(suffixes, "E4M3 E5M2")) return kFp8;
      return has_any(suffixes, "E3M2 E2M3") ? kFp6 : has_any(suffixes, "E2M1") ? kFp4 : kUnknown;
    case 'O':
      return kFp4;
    default:
      return kUnknown;
  }
}

// Blackwell takes a product's shape and types from a descriptor in a register, which no log has.
// K is always 32 bytes deep, and M and N are assumed to be 128 for each SM.
void describe_async_product(std::string_view name, std::string_view suffixes, Opcode& opcode) {
  using enum MatrixType;
  const char family = name[name.size() - 4];
  const uint32_t depth = family == 'H' ? 16 : family == 'O' ? 64 : 32;
  opcode.flops = 2 * 128 * 128 * depth;
  // Q also takes narrower types, at FP8's rate. H may be FP16, BF16 or TF32.
  opcode.matrix_type = family == 'I'   ? kInt8
                       : family == 'Q' ? kFp8
                       : family == 'O' ? kFp4
                                       : kUnknown;
  opcode.matrix_kind = MatrixKind::kAsync;
  opcode.sms = has_any(suffixes, "2CTA") ? 2 : 1;
}

// Since Volta, ptxas turns PTX's cache modifiers into scopes: ld.cg and ld.relaxed.gpu are both
// LDG.STRONG.GPU. Acquire and release are fences beside it, so a strong access has no known
// ordering. Older chips spell the modifiers as PTX does.
Modifiers modifiers_of(const Opcode& opcode, std::string_view name, std::string_view suffixes) {
  const auto has = [&](std::string_view wanted) { return has_any(suffixes, wanted); };
  const bool is_read = opcode.operation == Operation::kRead;
  const bool is_copy = opcode.role == Role::kAsyncCopy || opcode.is_bulk();
  Modifiers found = {.to_lds = is_read && is_copy ? Known::kYes : Known::kNo};
  if (has("STRONG")) {
    found.scope = has("SYS")      ? Scope::kSystem
                  : has("GPU")    ? Scope::kDevice
                  : has("SM CTA") ? Scope::kWorkgroup
                                  : Scope::kUnknown;
  }
  if (opcode.operation == Operation::kAtomic) {
    found.atomic_kind = has("CAS CAST") ? AtomicKind::kCompareAndSwap
                        : has("EXCH")   ? AtomicKind::kExchange
                                        : AtomicKind::kReduction;
    if (!name.starts_with("ATOM")) found.result_used = Known::kNo;
    return found;
  }
  if (!has("STRONG MMIO CV WT")) {
    found.scope = Scope::kNone;
    found.ordering = Ordering::kPlain;
  }
  // A TMA transfer takes its cache hint from a register.
  if (opcode.is_bulk()) return found;

  using enum CachePolicy;
  if (found.scope == Scope::kSystem || has("MMIO CV WT")) {
    found.cache_policy = is_read ? kCv : kWt;
  } else if (found.scope == Scope::kDevice || has("CG BYPASS")) {
    found.cache_policy = kCg;
  } else if (found.scope == Scope::kWorkgroup || is_copy) {
    found.cache_policy = is_read ? kCa : kWb;
  } else {
    found.cache_policy = has("EF LU CS") ? kCs : kDefault;
  }
  found.eviction = has("EF LU CS") ? Eviction::kFirst
                   : has("EL")     ? Eviction::kLast
                   : has("NA EU")  ? Eviction::kUnknown
                                   : Eviction::kNormal;
  return found;
}

}  // namespace

bool is_opcode(std::string_view text) {
  const auto is_capital = [](char c) { return 'A' <= c && c <= 'Z'; };
  return !text.empty() && is_capital(text[0]) && std::all_of(text.begin(), text.end(), [&](char c) {
    return is_capital(c) || is_digit(c) || c == '.' || c == '_' || c == 'x';
  });
}

bool accesses_memory(std::string_view text) {
  const auto known = known_opcodes().find(take_until(text, '.'));
  return known != known_opcodes().end() && Role::kGlobal <= known->second.role &&
         known->second.role <= Role::kTexture;
}

Opcode classify(std::string_view text) {
  std::string_view suffixes = text;
  const std::string_view name = take_until(suffixes, '.');
  const auto known = known_opcodes().find(name);
  if (known == known_opcodes().end())
    return {name.starts_with('U') ? Role::kScalar : Role::kVector};

  Opcode opcode = known->second;
  opcode.width_bytes = name.starts_with('D') ? 8 : width_bytes(suffixes);
  if (opcode.role == Role::kMatrix && name.starts_with("UTC")) {
    describe_async_product(name, suffixes, opcode);
  } else if (opcode.role == Role::kMatrix) {
    opcode.flops = matrix_flops(name, suffixes);
    opcode.matrix_type = matrix_type(name, suffixes);
    opcode.matrix_kind = name.ends_with("GMMA") ? MatrixKind::kWarpgroup : MatrixKind::kWave;
  }
  if (text.starts_with("BAR.ARV")) opcode.role = Role::kScalar;
  if (text.starts_with("SYNCS.PHASECHK")) opcode.role = Role::kAwaitPhase;
  // A bulk copy names its destination, then its source: G is global and S is shared.
  if (text.starts_with("UBLKCP.G")) opcode.operation = Operation::kWrite;
  if (name.starts_with("UBLK") && suffixes.starts_with("S.S")) opcode.role = Role::kBulkOther;
  if (opcode.may_be_global() || opcode.is_bulk()) {
    opcode.modifiers = modifiers_of(opcode, name, suffixes);
  }
  return opcode;
}

}  // namespace numaloc::sass
