#include "readers/omniprobe/file_scan.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "support/huge_pages.hpp"

namespace numaloc::omniprobe {
namespace {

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

uint64_t cut_after(int descriptor, uint64_t file_bytes, uint64_t offset) {
  if (offset == 0 || offset >= file_bytes) return std::min(offset, file_bytes);
  std::string text;
  for (const uint64_t length : {kNearbyBytes, kSearchBytes}) {
    text.resize(std::min(length, file_bytes - offset));
    const ssize_t got = pread(descriptor, text.data(), text.size(), static_cast<off_t>(offset));
    check_call(got >= 0);
    text.resize(static_cast<size_t>(got));
    if (const auto cut = find_cut(text)) return offset + *cut;
  }
  return offset + std::min(text.size(), kMaxRecordBytes);
}

}  // namespace

std::pair<Log, uint64_t> scan_window(int descriptor, uint64_t file_bytes, uint64_t start,
                                     uint64_t end, const ScanOptions& options) {
  const uint64_t first = cut_after(descriptor, file_bytes, start);
  const uint64_t last = cut_after(descriptor, file_bytes, end);
  if (first >= last) return {};
  return {scan(MappedText(descriptor, first, last).text(), options), last - first};
}

}  // namespace numaloc::omniprobe
