#include "readers/omniprobe/file_scan.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "support/huge_pages.hpp"

namespace numaloc::omniprobe {
namespace {

// Scanned windows are small. This many ride out a busy spell of the thread that takes them.
constexpr size_t kSpareSlots = 64;
// Linux maps at least this much of a cached file at each fault.
constexpr size_t kFaultAroundBytes = 64 << 10;

void check_call(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

// Mapped and not read, because copying a log takes about as long as scanning it.
class MappedText {
 public:
  MappedText(int descriptor, uint64_t start, uint64_t end)
      : slack_bytes_(start % static_cast<uint64_t>(sysconf(_SC_PAGESIZE))),
        size_bytes_(end - start + slack_bytes_) {
    // Touching a page past the end of the file would kill the process.
    struct stat status;
    check_call(fstat(descriptor, &status) == 0);
    if (static_cast<uint64_t>(status.st_size) < end) {
      throw InputError("the log shrank while it was read; wait until the tracer has finished");
    }
    memory_ = mmap(nullptr, size_bytes_, PROT_READ, MAP_PRIVATE, descriptor,
                   static_cast<off_t>(start - slack_bytes_));
    check_call(memory_ != MAP_FAILED);
    prefer_huge_pages(memory_, size_bytes_);  // a log that is not cached is read in larger pieces
    // A prefetch of an unmapped page is dropped. MAP_POPULATE would visit every page besides.
    for (size_t at = 0; at < size_bytes_; at += kFaultAroundBytes) {
      [[maybe_unused]] const char touched = static_cast<const volatile char*>(memory_)[at];
    }
  }
  MappedText(const MappedText&) = delete;
  ~MappedText() { munmap(memory_, size_bytes_); }

  std::string_view text() const {
    return std::string_view(static_cast<const char*>(memory_), size_bytes_).substr(slack_bytes_);
  }

 private:
  size_t slack_bytes_, size_bytes_;
  void* memory_;
};

uint64_t cut_after(const FileRange& range, uint64_t offset) {
  if (offset == 0 || offset >= range.file_bytes) return std::min(offset, range.file_bytes);
  std::string text;
  for (const uint64_t length : {kNearbyBytes, kSearchBytes}) {
    text.resize(std::min(length, range.file_bytes - offset));
    const ssize_t got =
        pread(range.descriptor, text.data(), text.size(), static_cast<off_t>(offset));
    check_call(got >= 0);
    text.resize(static_cast<size_t>(got));
    if (const auto cut = find_cut(text)) return offset + *cut;
  }
  return offset + std::min(text.size(), kMaxRecordBytes);
}

ScannedWindow scan_window(const FileRange& range, const ScanOptions& options, uint64_t offset) {
  const uint64_t start = cut_after(range, offset);
  const uint64_t end = cut_after(range, std::min(offset + range.window_bytes, range.end));
  if (start >= end) return {};
  return {scan(MappedText(range.descriptor, start, end).text(), options), end - start};
}

}  // namespace

FileScan::FileScan(FileRange range, ScanOptions options, size_t threads)
    : range_(range),
      options_(std::move(options)),
      max_slots_(2 * threads + kSpareSlots),
      next_start_(range.start) {
  if (threads == 0 || range.window_bytes == 0) throw InputError("a scan needs threads and windows");
  try {
    for (uint64_t at = range.start; at < range.end && threads_.size() < threads;
         at += range.window_bytes) {
      threads_.emplace_back(&FileScan::work, this);
    }
  } catch (...) {
    stop();
    throw;
  }
}

void FileScan::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    slot_freed_.wait(lock, [&] { return slots_.size() < max_slots_ || next_start_ >= range_.end; });
    if (next_start_ >= range_.end) return;
    const uint64_t offset = std::exchange(next_start_, next_start_ + range_.window_bytes);
    Slot& slot = slots_.emplace_back();
    lock.unlock();
    try {
      slot.window = scan_window(range_, options_, offset);
    } catch (...) {
      slot.error = std::current_exception();
    }
    lock.lock();
    slot.done = true;
    slot_done_.notify_one();
  }
}

std::optional<ScannedWindow> FileScan::next() {
  std::unique_lock lock(mutex_);
  slot_done_.wait(lock,
                  [&] { return slots_.empty() ? next_start_ >= range_.end : slots_.front().done; });
  if (slots_.empty()) return std::nullopt;
  Slot slot = std::move(slots_.front());
  slots_.pop_front();
  lock.unlock();
  slot_freed_.notify_one();
  if (slot.error) std::rethrow_exception(slot.error);
  return std::move(slot.window);
}

bool FileScan::has_window_ready() {
  const std::lock_guard lock(mutex_);
  return !slots_.empty() && slots_.front().done;
}

void FileScan::stop() {
  {
    const std::lock_guard lock(mutex_);
    next_start_ = range_.end;
  }
  slot_freed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace numaloc::omniprobe
