#include "readers/json_text.hpp"

#include "readers/text.hpp"

namespace numaloc {
namespace {

bool is_word_character(char c) {
  return is_digit(c) || ('a' <= (c | 0x20) && (c | 0x20) <= 'z') || c == '.' || c == '+' ||
         c == '-';
}

bool take_code_unit(std::string_view& text, uint32_t& unit) {
  std::string_view digits = text.substr(0, 4);
  if (digits.size() < 4 || !take_integer(digits, unit, 16) || !digits.empty()) return false;
  text.remove_prefix(4);
  return true;
}

void append_utf8(uint32_t code, std::string& out) {
  constexpr uint32_t kLeads[] = {0x00, 0xc0, 0xe0, 0xf0};
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out += static_cast<char>(kLeads[more] | code >> 6 * more);
  for (int byte = more - 1; byte >= 0; --byte) {
    out += static_cast<char>(0x80 | (code >> 6 * byte & 0x3f));
  }
}

// Scales `value` by the fraction and exponent that follow it, as in "12.0" and "1.39887e+14".
bool take_float_tail(std::string_view& text, uint64_t& value) {
  constexpr uint64_t kLastExact = uint64_t{1} << 53;
  int exponent = 0;
  uint8_t stated = 0;
  if (take(text, ".")) {
    for (; !text.empty() && is_digit(text.front()); text.remove_prefix(1), --exponent) {
      if (value > kLastExact) return false;
      value = value * 10 + static_cast<uint64_t>(text.front() - '0');
    }
  }
  if (take(text, "e") || take(text, "E")) {
    take(text, "+");
    if (!take_integer(text, stated)) return false;
  }
  for (exponent += stated; exponent < 0 && value % 10 == 0; ++exponent) value /= 10;
  for (; exponent > 0 && value <= kLastExact; --exponent) value *= 10;
  return exponent == 0 && value <= kLastExact;
}

}  // namespace

bool take_symbol(std::string_view& text, char symbol) {
  skip_spaces(text);
  if (!text.starts_with(symbol)) return false;
  text.remove_prefix(1);
  return true;
}

bool take_string(std::string_view& text, std::string_view& contents) {
  if (!take_symbol(text, '"')) return false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n') return false;
    if (text[at] == '"') {
      contents = text.substr(0, at);
      text.remove_prefix(at + 1);
      return true;
    }
    at += text[at] == '\\';
  }
  text.remove_prefix(text.size());
  return false;
}

bool unescape(std::string_view contents, std::string& out) {
  constexpr std::string_view kLetters = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
  out.clear();
  while (!contents.empty()) {
    uint32_t code = 0, low = 0;
    if (take(contents, "\\u")) {
      if (!take_code_unit(contents, code)) return false;
      if (code >> 10 == 0xd800 >> 10 && take(contents, "\\u")) {
        if (!take_code_unit(contents, low) || low >> 10 != 0xdc00 >> 10) return false;
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
      }
      append_utf8(code, out);
      continue;
    }
    const bool escaped = take(contents, "\\");
    if (escaped && (contents.empty() || kLetters.find(contents[0]) == kLetters.npos)) return false;
    out += escaped ? kMeanings[kLetters.find(contents[0])] : contents[0];
    contents.remove_prefix(1);
  }
  return true;
}

bool take_whole_number(std::string_view& text, uint64_t& value) {
  const bool quoted = take_symbol(text, '"');
  if (!take_number(text, value)) return false;
  const bool is_float = text.starts_with('.') || text.starts_with('e') || text.starts_with('E');
  return (!is_float || take_float_tail(text, value)) && (!quoted || take(text, "\""));
}

Skipped skip_value(std::string_view& text, size_t depth_left) {
  std::string_view contents;
  const bool is_object = take_symbol(text, '{');
  if (is_object || take_symbol(text, '[')) {
    if (depth_left == 0) return Skipped::kTooDeep;
    const char closer = is_object ? '}' : ']';
    if (take_symbol(text, closer)) return Skipped::kDone;
    do {
      if (is_object && !(take_string(text, contents) && take_symbol(text, ':'))) {
        return Skipped::kMalformed;
      }
      const Skipped item = skip_value(text, depth_left - 1);
      if (item != Skipped::kDone) return item;
    } while (take_symbol(text, ','));
    return take_symbol(text, closer) ? Skipped::kDone : Skipped::kMalformed;
  }
  if (text.starts_with('"')) {
    return take_string(text, contents) ? Skipped::kDone : Skipped::kMalformed;
  }
  const size_t before = text.size();
  while (!text.empty() && is_word_character(text.front())) text.remove_prefix(1);
  return text.size() < before ? Skipped::kDone : Skipped::kMalformed;
}

}  // namespace numaloc
