// The labels that edited mem_trace tools give their fields, and the words that follow them.
#pragma once

#include <span>
#include <utility>

#include "readers/sass/words.hpp"

namespace numaloc::nvbit {

// clang-format off
enum class Field {
  kContext, kId, kOtherId, kBlock, kWarp, kPc, kMask, kWidth, kAddresses, kValues, kName, kOldName,
  kGrid, kBlockSize, kRegisters, kSharedBytes, kRank, kIgnored,
};

// Case does not count, and a space also stands for an underscore.
struct Label {
  std::string_view text;
  Field field;
  bool must_open_field = false;  // since after another word it means something else
};

// Those with this first letter, in the order in which to try them.
inline std::span<const Label> labels_from(char letter) {
  using enum Field;
  static constexpr Label kLabels[] = {
    {"access size", kWidth}, {"active mask", kMask}, {"addresses", kAddresses},
    {"address", kAddresses}, {"addrs", kAddresses}, {"addr", kAddresses},
    {"block size", kBlockSize}, {"block dim", kBlockSize}, {"block id", kBlock},
    {"block idx", kBlock}, {"blockidx", kBlock}, {"block", kBlock}, {"bytes", kWidth},
    {"ctx", kContext}, {"cta id", kBlock}, {"cta", kBlock}, {"context", kContext, true},
    {"cluster cta", kIgnored}, {"cluster block", kIgnored},
    {"data", kValues},
    {"grid launch id", kId}, {"grid id", kOtherId}, {"grid size", kGrid}, {"grid dim", kGrid},
    {"grid", kGrid, true}, {"global warp id", kWarp},
    {"kernel launch id", kId}, {"kernel id", kOtherId}, {"kernel pc", kIgnored},
    {"kernel name", kName}, {"kernel", kOldName},
    {"launch id", kId}, {"launch", kOtherId, true}, {"local rank", kRank},
    {"mask", kMask, true}, {"mpi rank", kRank},
    {"nregs", kRegisters},
    {"pc", kPc}, {"pid", kRank}, {"predicate mask", kMask}, {"pred mask", kMask},
    {"rank", kRank, true},
    {"size", kWidth}, {"shmem", kSharedBytes}, {"sm id", kIgnored}, {"sm", kIgnored},
    {"values", kValues}, {"value", kValues}, {"vals", kValues},
    {"warp id", kWarp}, {"warp", kWarp}, {"width", kWidth},
  };
  constexpr auto initial = [](const Label& label) { return label.text[0]; };
  static_assert(std::ranges::is_sorted(kLabels, {}, initial));
  const auto lower = static_cast<char>(letter | 0x20);
  return {std::ranges::lower_bound(kLabels, lower, {}, initial),
          std::ranges::upper_bound(kLabels, lower, {}, initial)};
}
// clang-format on

constexpr bool is_letter(char c) { return 'a' <= (c | 0x20) && (c | 0x20) <= 'z'; }
inline bool is_in_word(char c) {
  static constexpr auto kIsInWord = [] {
    std::array<bool, 256> table = {};
    for (char each = 1; each < 127; ++each) {
      table[static_cast<uint8_t>(each)] =
          is_letter(each) || is_digit(each) || each == '_' || each == '.';
    }
    return table;
  }();
  return kIsInWord[static_cast<uint8_t>(c)];
}

inline void skip_any(std::string_view& text, std::string_view characters) {
  while (!text.empty() && std::ranges::count(characters, text[0]) > 0) text.remove_prefix(1);
}

inline std::string_view take_whole_word(std::string_view& text) {
  const std::string_view word(text.begin(), std::ranges::find_if_not(text, is_in_word));
  text.remove_prefix(word.size());
  return word;
}

// Takes it with what stands between it and its value.
inline bool take_label(std::string_view& text, std::string_view label) {
  if (text.size() < label.size()) return false;
  for (size_t at = 0; at < label.size(); ++at) {
    if (label[at] != (text[at] == '_' ? ' ' : is_letter(text[at]) ? text[at] | 0x20 : text[at])) {
      return false;
    }
  }
  const char next = text.size() > label.size() ? text[label.size()] : ' ';
  if (is_letter(next) || next == '_') return false;
  text.remove_prefix(label.size());
  skip_any(text, " \t:=#\"");
  return true;
}

template <class Unsigned>
bool take_value(std::string_view& text, Unsigned& value) {
  std::string_view word = take_whole_word(text);
  uint64_t number;
  if (!take_number(word, number) || !word.empty() || !std::in_range<Unsigned>(number)) return false;
  value = static_cast<Unsigned>(number);
  return true;
}

// A demangled name holds separators only inside its brackets.
inline std::string_view take_name(std::string_view& text) {
  size_t end = 0;
  for (int depth = 0; end < text.size(); ++end) {
    const std::string_view rest = text.substr(end);
    const bool separates =
        rest.starts_with(" - ") || rest.starts_with(" | ") || rest.starts_with(", ");
    if (separates && (depth <= 0 || rest.starts_with(" - grid "))) break;
    depth += (rest[0] == '<' || rest[0] == '(') - (rest[0] == '>' || rest[0] == ')');
  }
  const std::string_view name = text.substr(0, end);
  text.remove_prefix(end);
  return sass::trimmed(name);
}

}  // namespace numaloc::nvbit
