#pragma once

#include <functional>

#include "readers/omniprobe/address_lists.hpp"
#include "readers/omniprobe/log.hpp"

namespace numaloc::omniprobe {

struct ScanOptions {
  ScanPath path = ScanPath::kFastest;
  // Asked once per dispatch. The addresses of the others are passed over unread. Empty means all.
  std::function<bool(const DispatchKey&)> wants = {};
};

// Finds the records in any text. Reads nothing outside it, and never throws for what it holds.
Log scan(std::string_view text, const ScanOptions& options = {});

// The offset of the first whole record in the first kMaxRecordBytes of `text`, which may start
// anywhere in a log. A log can be cut there; and where there is none, at kMaxRecordBytes, since
// every record that was under way has ended by then.
std::optional<size_t> find_cut(std::string_view text);

}  // namespace numaloc::omniprobe
