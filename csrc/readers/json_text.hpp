// JSON values, taken from the front of a view. After a failure the view is somewhere inside them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace numaloc {

// Skips spaces, and then `symbol` if that is next.
bool take_symbol(std::string_view& text, char symbol);
// A string's contents, with escapes as they stand.
bool take_string(std::string_view& text, std::string_view& contents);
bool unescape(std::string_view contents, std::string& out);
// Decimal or hex, bare or quoted, or a float that is whole and exact.
bool take_whole_number(std::string_view& text, uint64_t& value);

enum class Skipped { kDone, kMalformed, kTooDeep };
Skipped skip_value(std::string_view& text, size_t depth_left);

}  // namespace numaloc
