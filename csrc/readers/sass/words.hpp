// Space-separated numbers, which are most of the bytes of an NVIDIA trace. Unlike the helpers of
// readers/text.hpp, these may leave `text` anywhere when they fail.
#pragma once

#include <algorithm>
#include <array>

#include "readers/digits.hpp"
#include "readers/text.hpp"

namespace numaloc::sass {

// Succeeds at the end of a word, and moves on to the next.
inline bool end_word(std::string_view& text) {
  if (text.empty()) return true;
  if (text[0] != ' ' && text[0] != '\t') return false;
  do text.remove_prefix(1);
  while (!text.empty() && (text[0] == ' ' || text[0] == '\t'));
  return true;
}

inline std::string_view take_word(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && text[size] != ' ' && text[size] != '\t') ++size;
  const std::string_view word = text.substr(0, size);
  text.remove_prefix(size);
  end_word(text);
  return word;
}

template <class Integer>
bool take_decimal_word(std::string_view& text, Integer& value) {
  return take_integer(text, value) && end_word(text);
}

// Takes one to `kMaxDigits` digits in base 10 or 16: a plain loop, which beats std::from_chars on
// the short numbers of these traces.
template <unsigned kBase, size_t kMaxDigits, class Unsigned>
bool take_digits(std::string_view& text, Unsigned& value) {
  static constexpr auto kValues = [] {
    std::array<uint8_t, 256> values;
    values.fill(UINT8_MAX);
    for (uint8_t at = 0; at < 16; ++at) {
      values[uint8_t("0123456789abcdef"[at])] = values[uint8_t("0123456789ABCDEF"[at])] = at;
    }
    return values;
  }();
  const size_t limit = std::min(text.size(), kMaxDigits);
  size_t size = 0;
  Unsigned sum = 0;
  for (unsigned digit; size < limit && (digit = kValues[uint8_t(text[size])]) < kBase; ++size) {
    sum = sum * kBase + digit;
  }
  value = sum;
  text.remove_prefix(size);
  return size > 0;
}

// With or without 0x.
inline bool take_hex_word(std::string_view& text, uint64_t& value) {
  take(text, "0x");
  return take_digits<16, 16>(text, value) && end_word(text);
}

inline std::string_view trimmed(std::string_view text) {
  skip_spaces(text);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace numaloc::sass
