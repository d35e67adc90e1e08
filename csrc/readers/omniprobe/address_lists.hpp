// Address lists of fixed width, which are four fifths of a log. A decimal GPU address has 15
// digits, so with its comma it fills half an AVX2 register; a CSV row pads its addresses to 16 hex
// digits.
#pragma once

#include <cstddef>

#include "trace/program.hpp"

namespace numaloc::omniprobe {

// How far ahead text is fetched. The processor's own prefetcher stops at each page, and a record is
// a third of one. Decimal lists prefetch as they go, which hides the wait behind their arithmetic.
inline constexpr size_t kPrefetchBytes = 4096;

inline constexpr size_t kDecimalItemBytes = 16;  // "139887084830720," and at last "...]"
inline constexpr size_t kHexItemBytes = 19;      // ",0x00007f3a00000000"

// Each reads exactly `count` items, at least one, and returns false if the text is anything else.
// `lanes` has room for kMaxLanes.
struct AddressLists {
  bool (*read_decimal)(const char* text, size_t count, Address* lanes);
  bool (*read_hex)(const char* text, size_t count, Address* lanes);
};

// All give the same Log. The slower ones are for other processors, and to check the first.
enum class ScanPath { kFastest, kAvx2, kPortable, kGeneral };

// The fastest that both the path and the processor allow.
const AddressLists& address_lists(ScanPath path);

}  // namespace numaloc::omniprobe
