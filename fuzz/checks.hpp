// What the fuzz targets demand beyond not crashing.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "readers/damage.hpp"
#include "trace/payload.hpp"

namespace numaloc::fuzz {

inline void check(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", claim);
  std::abort();
}

// Equal programs have equal payloads, and any program survives a .nloc file.
inline std::string fingerprint(const Program& program) {
  Progress progress;
  const std::string payload = nloc::encode(program, progress);
  check(nloc::encode(nloc::decode(payload, progress), progress) == payload,
        "a program comes back from its payload");
  return payload;
}

inline std::string fingerprint(const DamageTally& damage) {
  std::string text = std::to_string(damage.count);
  for (const auto& [line, reason] : damage.earliest) text += std::to_string(line) + reason;
  return text;
}

// Each line in an allocation of its own, so that the sanitizer sees a read past any of them.
inline std::vector<std::vector<char>> split_lines(std::string_view text) {
  std::vector<std::vector<char>> lines;
  while (!text.empty()) {
    const size_t size = std::min(text.find('\n'), text.size() - 1) + 1;
    lines.emplace_back(text.begin(), text.begin() + size);
    text.remove_prefix(size);
  }
  return lines;
}

}  // namespace numaloc::fuzz
