#include "readers/omniprobe/exact_layout.hpp"

#include <algorithm>
#include <type_traits>

#include "readers/limits.hpp"
#include "readers/omniprobe/digits.hpp"
#include "readers/text.hpp"

namespace numaloc::omniprobe {
namespace {

// More than the fields after the opening can take up, so that they need no bounds checks.
constexpr ptrdiff_t kMaxFieldsBytes = 384;
constexpr size_t kMaxOpeningBytes = kMaxRecordBytes / 2;

// Word by word. Late in a long chain of tests, GCC takes a memcmp for cold code and calls it.
template <size_t N>
[[gnu::always_inline]] inline bool skip(const char*& at, const char (&literal)[N]) {
  constexpr size_t kSize = N - 1;
  using Word = std::conditional_t < kSize<8, uint32_t, uint64_t>;
  static_assert(kSize >= sizeof(Word));
  Word differing = 0;
#pragma GCC unroll 4
  for (size_t next = 0; next < kSize; next += sizeof(Word)) {
    const size_t offset = std::min(next, kSize - sizeof(Word));
    Word found, wanted;
    std::memcpy(&found, at + offset, sizeof(Word));
    std::memcpy(&wanted, literal + offset, sizeof(Word));
    differing |= found ^ wanted;
  }
  if (differing != 0) [[unlikely]]
    return false;
  at += kSize;
  return true;
}

// For 16 bytes or more. A call of memcmp costs more than this whole comparison.
bool same_bytes(const char* a, const char* b, size_t size) {
  const auto differing = [&](size_t at) {
    return (load_word(a + at) ^ load_word(b + at)) |
           (load_word(a + at + 8) ^ load_word(b + at + 8));
  };
  for (size_t at = 0; at + 16 < size; at += 16) {
    if (differing(at) != 0) return false;
  }
  return differing(size - 16) == 0;
}

// Up to 9 digits. Most have a length that the branch predictor learns, which beats measuring it.
template <size_t N>
[[gnu::always_inline]] inline bool read_small(const char*& at, const char (&key)[N],
                                              uint32_t& value) {
  if (!skip(at, key) || !is_digit(*at)) [[unlikely]]
    return false;
  uint32_t sum = static_cast<uint32_t>(*at++ - '0');
  for (int digits = 1; digits < 9 && is_digit(*at); ++digits) {
    sum = sum * 10 + static_cast<uint32_t>(*at++ - '0');
  }
  value = sum;
  return true;
}

// Up to 19 digits.
bool read_large(const char*& at, uint64_t& value) {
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

bool ExactLayout::learn_opening(const char* at, const char* end) {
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
                        same_bytes(at, opening_.data(), opening_.size());
  if (!repeated && !learn_opening(at, end)) return nullptr;
  at += opening_.size();
  if (end - at < kMaxFieldsBytes) return nullptr;
  record.kernel = kernel_;
  record.dispatch_id = dispatch_id_;
  record.has_dispatch = true;
  record.exec = exec_;
  record.num_lanes = 0;
  if (!(read_large(at, record.timestamp) && read_small(at, R"(,"dwarf_line": )", record.line) &&
        read_small(at, R"(,"dwarf_column": )", record.column) &&
        read_small(at, R"(,"block_idx_x": )", record.workgroup[0]) &&
        read_small(at, R"(,"block_idx_y": )", record.workgroup[1]) &&
        read_small(at, R"(,"block_idx_z": )", record.workgroup[2]) &&
        read_small(at, R"(,"wave_num": )", record.wave) &&
        read_small(at, R"(,"xcc_id": )", record.xcc) &&
        read_small(at, R"(,"se_id": )", record.se) && read_small(at, R"(,"cu_id": )", record.cu) &&
        read_small(at, R"(,"active_lane_count": )", record.active_lanes) &&
        skip(at, R"(,"user_type": 0,"op_type": ")"))) {
    return nullptr;
  }
  if (skip(at, R"(read")")) {
    record.operation = static_cast<uint32_t>(Operation::kRead);
  } else if (skip(at, R"(write")")) {
    record.operation = static_cast<uint32_t>(Operation::kWrite);
  } else {
    return nullptr;
  }
  return record.wave < kMaxWaves && record.active_lanes - 1 < kMaxLanes ? at : nullptr;
}

const char* ExactLayout::read_addresses(const char* at, const char* end, Record& record) const {
  if (*at == '}') return at + 1;
  if (!skip(at, R"(,"addresses": [)")) return nullptr;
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
