// A log file, scanned one window at a time. Any number of threads may do so at once.
#pragma once

#include "readers/limits.hpp"
#include "readers/omniprobe/scanner.hpp"

namespace numaloc::omniprobe {

// A record nearly always starts this near; if not, it takes this much to be sure that none does.
inline constexpr size_t kNearbyBytes = 1 << 14;
inline constexpr size_t kSearchBytes = 3 * kMaxRecordBytes;

// Scans from the first cut at or after `start` to the first at or after `end`, and also returns the
// bytes between those. Throws std::system_error if the file cannot be read.
std::pair<Log, uint64_t> scan_window(int descriptor, uint64_t file_bytes, uint64_t start,
                                     uint64_t end, const ScanOptions& options);

}  // namespace numaloc::omniprobe
