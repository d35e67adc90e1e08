#include "readers/nvbit/process_label.hpp"

#include <algorithm>

#include "readers/sass/opcode.hpp"
#include "readers/sass/words.hpp"

namespace numaloc::nvbit {
namespace {

constexpr std::string_view kOpeners = "[(<", kClosers = "])>";
constexpr size_t kEpochDigits = 9;

// 2026-01-31T12:00:00Z, 12:00:00,123, 1.25, 17ms or 1769860800, but neither 3 nor 10.0.0.3.
bool is_time(std::string_view token) {
  constexpr auto npos = std::string_view::npos;
  if (token.find_first_not_of("0123456789 :-/.,+TZmnus") != npos) return false;
  const size_t digit = token.find_first_of("0123456789");
  if (digit == npos || token.find_first_of("mnus") < digit) return false;
  return token.find_first_of(":-/s") != npos || std::ranges::count(token, '.') == 1 ||
         (token.size() >= kEpochDigits && std::ranges::all_of(token, is_digit));
}

}  // namespace

std::string process_label(std::string_view prefix) {
  std::string label;
  while (skip_spaces(prefix), !prefix.empty()) {
    std::string_view token;
    if (take(prefix, ":") || take(prefix, "|")) continue;
    if (take(prefix, "\x1b[")) {  // a colour
      prefix.remove_prefix(std::min(prefix.find('m'), prefix.size()));
      take(prefix, "m");
      continue;
    }
    if (const size_t kind = kOpeners.find(prefix[0]); kind != kOpeners.npos) {
      const size_t end = prefix.find(kClosers[kind]);
      if (end == prefix.npos) break;
      token = sass::trimmed(prefix.substr(1, end - 1));
      prefix.remove_prefix(end + 1);
    } else {
      token = prefix.substr(0, prefix.find_first_of(" \t[(<|\x1b", 1));
      prefix.remove_prefix(token.size());
      const bool has_colon = token.ends_with(':');
      token.remove_suffix(has_colon);
      // grep -n leaves no space after a line's number.
      if (has_colon && prefix.empty() && std::ranges::all_of(token, is_digit)) break;
      skip_spaces(prefix);
      const bool is_marked = has_colon || prefix.starts_with('|');
      // A time or a log level may stand before a label; the application's own words end them.
      if (!is_marked && !is_time(token) && !sass::is_opcode(token)) break;
      if (!is_marked) continue;
    }
    if (std::ranges::any_of(token, is_digit) && !is_time(token)) (label += token) += '\n';
  }
  return label;
}

}  // namespace numaloc::nvbit
