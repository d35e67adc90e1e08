#include "readers/omniprobe/exact_layout.hpp"

#include <algorithm>

#include "readers/digits.hpp"
#include "readers/limits.hpp"
#include "readers/text.hpp"

namespace numaloc::omniprobe {
namespace {

// More than the fields after the opening can take up, so that they need no bounds checks.
constexpr ptrdiff_t kMaxFieldsBytes = 384;
constexpr size_t kMaxOpeningBytes = kMaxRecordBytes / 2;

// The compiler's generic vectors: SSE2 or NEON.
using Sixteen = uint64_t __attribute__((vector_size(16)));

Sixteen load_sixteen(const char* text) {
  Sixteen bytes;
  std::memcpy(&bytes, text, sizeof bytes);
  return bytes;
}

bool is_zero(Sixteen bytes) { return (bytes[0] | bytes[1]) == 0; }

// For 16 bytes or more. A call of memcmp costs more than this whole comparison.
[[gnu::always_inline]] inline Sixteen difference(const char* a, const char* b, size_t size) {
  Sixteen differing = load_sixteen(a + size - 16) ^ load_sixteen(b + size - 16);
  for (size_t at = 0; at + 16 < size; at += 16) {
    differing |= load_sixteen(a + at) ^ load_sixteen(b + at);
  }
  return differing;
}

// Moves past what should be `literal`. Differences are gathered, so that one branch checks many.
template <size_t N>
[[gnu::always_inline]] inline void pass(const char*& at, const char (&literal)[N],
                                        Sixteen& differing) {
  constexpr size_t kSize = N - 1;
  static_assert(kSize > 8);
  if constexpr (kSize >= 16) {
    differing |= difference(at, literal, kSize);
  } else {
    constexpr int kSpareBits = 8 * (16 - kSize);
    const Sixteen wanted = {load_word(literal), load_word(literal + kSize - 8) >> kSpareBits};
    differing |= (load_sixteen(at) ^ wanted) & Sixteen{UINT64_MAX, UINT64_MAX >> kSpareBits};
  }
  at += kSize;
}

// Up to 9 digits. Most have a length that the branch predictor learns, which beats measuring it.
template <size_t N>
[[gnu::always_inline]] inline bool read_small(const char*& at, const char (&key)[N],
                                              uint32_t& value, Sixteen& differing) {
  pass(at, key, differing);
  const auto digit_at = [&](int index) { return static_cast<uint8_t>(at[index]) - uint32_t{'0'}; };
  uint32_t sum = digit_at(0);
  if (sum > 9) [[unlikely]]
    return false;
  int digits = 1;
  for (; digits < 9 && digit_at(digits) <= 9; ++digits) sum = sum * 10 + digit_at(digits);
  at += digits;
  value = sum;
  return true;
}

// Up to 19 digits.
[[gnu::always_inline]] inline bool read_large(const char*& at, uint64_t& value) {
  const char* const start = at;
  uint64_t sum = 0;
  if (const uint64_t first = digit_values(load_word(at)); non_digits(first) == 0) {
    sum = decimal_value(first);
    at += 8;
  }
  for (; is_digit(*at) && at - start < 19; ++at) sum = sum * 10 + static_cast<uint64_t>(*at - '0');
  value = sum;
  return at != start;
}

}  // namespace

[[gnu::noinline]] bool ExactLayout::learn_opening(const char* at, const char* end) {
  std::string_view text(at, std::min<size_t>(end - at, kMaxOpeningBytes));
  if (!take(text, R"({"kernel_name": ")")) return false;
  const auto is_plain = [](char c) { return c != '"' && c != '\\' && c != '\n'; };
  const std::string_view kernel(text.begin(), std::ranges::find_if_not(text, is_plain));
  text.remove_prefix(kernel.size());
  uint64_t dispatch_id = 0, exec = 0;
  if (!(take(text, R"(","dispatch_id": )") && take_integer(text, dispatch_id) &&
        take(text, R"(,"exec": )") && take_integer(text, exec) &&
        take(text, R"(,"timestamp": )"))) {
    return false;
  }
  opening_ = {at, text.data()};
  kernel_ = kernel;
  dispatch_id_ = dispatch_id;
  exec_ = exec;
  return true;
}

const char* ExactLayout::read_fields(const char* at, const char* end, Record& record) {
  const bool repeated = !opening_.empty() && end - at >= std::ssize(opening_) &&
                        is_zero(difference(at, opening_.data(), opening_.size()));
  if (!repeated && !learn_opening(at, end)) return nullptr;
  at += opening_.size();
  if (end - at < kMaxFieldsBytes) return nullptr;
  record.kernel = kernel_;
  record.dispatch_id = dispatch_id_;
  record.has_dispatch = true;
  record.exec = exec_;
  record.num_lanes = 0;
  Sixteen differing = {};
  const auto field = [&](const auto& key, uint32_t& value) __attribute__((always_inline)) {
    return read_small(at, key, value, differing);
  };
  if (!(read_large(at, record.timestamp) && field(R"(,"dwarf_line": )", record.line) &&
        field(R"(,"dwarf_column": )", record.column) &&
        field(R"(,"block_idx_x": )", record.workgroup[0]) &&
        field(R"(,"block_idx_y": )", record.workgroup[1]) &&
        field(R"(,"block_idx_z": )", record.workgroup[2]) &&
        field(R"(,"wave_num": )", record.wave) && field(R"(,"xcc_id": )", record.xcc) &&
        field(R"(,"se_id": )", record.se) && field(R"(,"cu_id": )", record.cu) &&
        field(R"(,"active_lane_count": )", record.active_lanes))) {
    return nullptr;
  }
  static constexpr char kRead[] = R"(,"user_type": 0,"op_type": "read")";
  static constexpr char kWrite[] = R"(,"user_type": 0,"op_type": "write")";
  if (at[sizeof kRead - 2] == '"') {
    pass(at, kRead, differing);
    record.operation = static_cast<uint32_t>(Operation::kRead);
  } else {
    pass(at, kWrite, differing);
    record.operation = static_cast<uint32_t>(Operation::kWrite);
  }
  if (!is_zero(differing)) return nullptr;
  return record.wave < kMaxWaves && record.active_lanes - 1 < kMaxLanes ? at : nullptr;
}

const char* ExactLayout::read_addresses(const char* at, const char* end, Record& record) const {
  if (*at == '}') return at + 1;
  Sixteen differing = {};
  pass(at, R"(,"addresses": [)", differing);
  if (!is_zero(differing)) return nullptr;
  const size_t count = record.num_lanes = record.active_lanes;
  const size_t fixed_bytes = count * kDecimalItemBytes;
  if (static_cast<size_t>(end - at) > fixed_bytes && at[fixed_bytes] == '}' &&
      lists_.read_decimal(at, count, record.lanes)) {
    return at + fixed_bytes + 1;
  }
  for (size_t lane = 0; lane < count; ++lane) {
    if (end - at < 24 || !read_large(at, record.lanes[lane])) return nullptr;
    if (*at++ != (lane + 1 < count ? ',' : ']')) return nullptr;
  }
  return *at == '}' ? at + 1 : nullptr;
}

}  // namespace numaloc::omniprobe
