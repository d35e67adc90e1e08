#pragma once

#include "checks.hpp"
#include "readers/sass/dispatch.hpp"

namespace numaloc::fuzz {

// Any text gives valid dispatches and a tally of damage, the same however it is cut into chunks.
// No exception is caught: a reader must not let damage reach the Program's own checks.
template <class Reader>
void check_reader(std::string_view text) {
  const auto wants = [](uint64_t id, std::string_view) { return id != 3; };
  const auto outcome = [](Reader& reader) {
    std::string all;
    for (const sass::ParsedDispatch& dispatch : reader.finish()) {
      all += dispatch.header.kernel + std::to_string(dispatch.header.id) +
             fingerprint(dispatch.program);
    }
    return all + fingerprint(reader.damage);
  };
  Reader whole(wants), by_line(wants);
  whole.feed(text);
  for (const auto& line : split_lines(text)) by_line.feed({line.data(), line.size()});
  check(outcome(whole) == outcome(by_line), "the chunks do not change the result");
}

}  // namespace numaloc::fuzz
