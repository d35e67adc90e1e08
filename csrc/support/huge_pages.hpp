#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace numaloc {

// Asks for huge pages in memory that is not yet touched, to spare page faults and TLB misses.
inline void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t size_bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePageBytes = 2 << 20;
  const auto start = reinterpret_cast<uintptr_t>(memory), end = start + size_bytes;
  const uintptr_t first = (start + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

// For a table that is about to be filled. A small one would waste much of a huge page.
template <class T>
void reserve_table(std::vector<T>& table, size_t rows) {
  table.reserve(rows);
  if (rows * sizeof(T) >= 4 << 20) prefer_huge_pages(table.data(), rows * sizeof(T));
}

}  // namespace numaloc
