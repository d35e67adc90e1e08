// A stretch of a log file, scanned window by window on threads of its own. They never wait for
// Python, which meanwhile is free to import what comes next.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "readers/limits.hpp"
#include "readers/omniprobe/scanner.hpp"

namespace numaloc::omniprobe {

// A record nearly always starts this near; if not, it takes this much to be sure that none does.
inline constexpr size_t kNearbyBytes = 1 << 14;
inline constexpr size_t kSearchBytes = 3 * kMaxRecordBytes;

// From the first cut at or after `start` to the first at or after `end`.
struct FileRange {
  int descriptor;
  uint64_t file_bytes, start, end, window_bytes;
};

struct ScannedWindow {
  Log log;
  uint64_t size_bytes = 0;
};

class FileScan {
 public:
  // The file must stay open until this is destroyed. `options.wants` is called from every thread.
  FileScan(FileRange range, ScanOptions options, size_t threads);
  ~FileScan() { stop(); }

  // The windows in order, then nothing. Throws std::system_error if the file cannot be read.
  std::optional<ScannedWindow> next();
  bool has_window_ready();

 private:
  struct Slot {
    bool done = false;
    ScannedWindow window;
    std::exception_ptr error;
  };

  void work();
  void stop();

  const FileRange range_;
  const ScanOptions options_;
  const size_t max_slots_;
  std::mutex mutex_;
  std::condition_variable slot_done_, slot_freed_;
  std::deque<Slot> slots_;  // begun, and not yet taken
  uint64_t next_start_;
  std::vector<std::thread> threads_;
};

}  // namespace numaloc::omniprobe
