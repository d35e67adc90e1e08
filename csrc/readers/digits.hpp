// Eight characters at a time in a 64-bit word, the first in its low byte.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace numaloc {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t each_byte(uint8_t value) { return value * 0x0101010101010101ull; }

inline uint64_t load_word(const char* text) {
  uint64_t word;
  std::memcpy(&word, text, sizeof word);
  return word;
}

// Turns each decimal digit into its value.
constexpr uint64_t digit_values(uint64_t word) { return word ^ each_byte('0'); }

// Zero if all eight are digits; otherwise its lowest set bit is in the first byte that is not.
constexpr uint64_t non_digits(uint64_t values) {
  return ((values + each_byte(0x76)) | values) & each_byte(0x80);
}

constexpr uint64_t decimal_value(uint64_t values) {
  values = (values * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
  values = (values * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
  return values * (uint64_t{10000} << 32 | 1) >> 32;
}

// Reads exactly eight hexadecimal digits, all at once.
inline bool parse_hex8(const char* digits, uint32_t& value) {
  const uint64_t word = load_word(digits);
  const auto within = [](uint64_t ascii, uint8_t low, uint8_t high) {
    return (ascii + each_byte(0x80 - low)) & ~(ascii + each_byte(0x7f - high)) & each_byte(0x80);
  };
  const uint64_t letters = within(word | each_byte(0x20), 'a', 'f');
  if (((within(word, '0', '9') | letters) & ~word) != each_byte(0x80)) return false;
  uint64_t nibbles = (word & each_byte(0x0f)) + (letters >> 7) * 9;
  nibbles = (nibbles << 4 | nibbles >> 8) & 0x00ff00ff00ff00ff;
  nibbles = (nibbles << 8 | nibbles >> 16) & 0x0000ffff0000ffff;
  value = static_cast<uint32_t>(nibbles << 16 | nibbles >> 32);
  return true;
}

}  // namespace numaloc
