#include "readers/omniprobe/address_lists.hpp"

#include "readers/digits.hpp"
#include "support/avx.hpp"

namespace numaloc::omniprobe {
namespace {

// By number, since the address may lie past the text.
void prefetch_after(const char* text) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(text) + kPrefetchBytes), 0,
                     2);
}

bool read_decimal_portable(const char* text, size_t count, Address* lanes) {
  uint64_t faults = 0;
  for (size_t lane = 0; lane < count; ++lane, text += kDecimalItemBytes) {
    prefetch_after(text);
    const uint64_t high = digit_values(load_word(text));
    const uint64_t low = digit_values(load_word(text + 8)) << 8;
    faults |= non_digits(high) | non_digits(low) | (text[15] != (lane + 1 < count ? ',' : ']'));
    lanes[lane] = decimal_value(high) * 10'000'000 + decimal_value(low);
  }
  return faults == 0;
}

uint64_t hex_prefix_faults(const char* item) {
  return (load_word(item) ^ (',' | '0' << 8 | 'x' << 16)) & 0xffffff;
}

bool read_hex_portable(const char* text, size_t count, Address* lanes) {
  uint64_t faults = 0;
  for (size_t lane = 0; lane < count; ++lane, text += kHexItemBytes) {
    faults |= hex_prefix_faults(text);
    uint32_t high, low;
    if (!parse_hex8(text + 3, high) || !parse_hex8(text + 11, low)) return false;
    lanes[lane] = Address{high} << 32 | low;
  }
  return faults == 0;
}

#if defined(__x86_64__)
NUMALOC_AVX2 __m256i both_halves(__m128i half) { return _mm256_broadcastsi128_si256(half); }

NUMALOC_AVX2 __m256i zeros_ending_in(char first, char second) {
  const __m256i zeros = _mm256_set1_epi8('0');
  return _mm256_insert_epi8(_mm256_insert_epi8(zeros, first, 15), second, 31);
}

// Two addresses, each as four groups of 4, 4, 4 and 3 digits. `highest` gathers each position's
// greatest distance from `zeros`, to be checked once at the end.
NUMALOC_AVX2 __m256i digit_groups(const char* text, __m256i zeros, __m256i& highest) {
  const __m256i digits =
      _mm256_xor_si256(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(text)), zeros);
  highest = _mm256_max_epu8(highest, digits);
  const __m256i pairs = _mm256_maddubs_epi16(
      digits, both_halves(_mm_setr_epi8(10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 1, 0)));
  return _mm256_madd_epi16(pairs, both_halves(_mm_setr_epi16(100, 1, 100, 1, 100, 1, 10, 1)));
}

NUMALOC_AVX2 void store_four(__m256i first_two, __m256i last_two, Address* lanes) {
  const __m256i halves =
      _mm256_madd_epi16(_mm256_packus_epi32(first_two, last_two),
                        both_halves(_mm_setr_epi16(10000, 1, 1000, 1, 10000, 1, 1000, 1)));
  const __m256i addresses = _mm256_add_epi64(
      _mm256_mul_epu32(halves, _mm256_set1_epi64x(10'000'000)), _mm256_srli_epi64(halves, 32));
  // The pack left them in the order 0, 2, 1, 3.
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(lanes), _mm256_permute4x64_epi64(addresses, 0xd8));
}

NUMALOC_AVX2 bool read_decimal_avx2(const char* text, size_t count, Address* lanes) {
  if (count < 4) return read_decimal_portable(text, count, lanes);
  const __m256i inner = zeros_ending_in(',', ',');
  __m256i highest = _mm256_setzero_si256();
  // The last four may overlap those before them.
  const size_t last = count - 4;
  for (size_t lane = 0; lane < last; lane += 4) {
    const char* item = text + lane * kDecimalItemBytes;
    prefetch_after(item);
    const __m256i first_two = digit_groups(item, inner, highest);
    store_four(first_two, digit_groups(item + 32, inner, highest), lanes + lane);
  }
  const char* item = text + last * kDecimalItemBytes;
  const __m256i first_two = digit_groups(item, inner, highest);
  store_four(first_two, digit_groups(item + 32, zeros_ending_in(',', ']'), highest), lanes + last);
  const __m256i excess = _mm256_subs_epu8(
      highest, both_halves(_mm_setr_epi8(9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 0)));
  return _mm256_testz_si256(excess, excess);
}

// The masked form of a broadcast, since GCC 12 warns falsely about the plain one.
NUMALOC_AVX512 __m512i all_quarters(__m128i quarter) {
  return _mm512_maskz_broadcast_i32x4(0xffff, quarter);
}

// As digit_groups and store_four do, for twice as many.
NUMALOC_AVX512 void store_eight(__m512i first_four, __m512i last_four, Address* lanes) {
  const __m512i tens =
      all_quarters(_mm_setr_epi8(10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 1, 0));
  const __m512i hundreds = all_quarters(_mm_setr_epi16(100, 1, 100, 1, 100, 1, 10, 1));
  const __m512i groups =
      _mm512_packus_epi32(_mm512_madd_epi16(_mm512_maddubs_epi16(first_four, tens), hundreds),
                          _mm512_madd_epi16(_mm512_maddubs_epi16(last_four, tens), hundreds));
  const __m512i halves =
      _mm512_madd_epi16(groups, all_quarters(_mm_setr_epi16(10000, 1, 1000, 1, 10000, 1, 1000, 1)));
  const __m512i addresses =
      _mm512_add_epi64(_mm512_maskz_mul_epu32(0xff, halves, _mm512_set1_epi64(10'000'000)),
                       _mm512_maskz_srli_epi64(0xff, halves, 32));
  const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
  _mm512_storeu_si512(lanes, _mm512_maskz_permutexvar_epi64(0xff, order, addresses));
}

NUMALOC_AVX512 bool read_decimal_avx512(const char* text, size_t count, Address* lanes) {
  const __m512i zeros = all_quarters(_mm_insert_epi8(_mm_set1_epi8('0'), ',', 15));
  const char* const bracket = text + count * kDecimalItemBytes - 1;
  __m512i highest = _mm512_setzero_si512();
  for (;; text += 128, lanes += 8) {
    prefetch_after(text);
    prefetch_after(text + 64);
    __m512i first_four, last_four;
    if (const auto left = static_cast<uint32_t>(bracket - text); left >= 128) {
      first_four = _mm512_loadu_si512(text);
      last_four = _mm512_loadu_si512(text + 64);
    } else {
      const uint32_t second_left = left > 64 ? left - 64 : 0;
      first_four = _mm512_mask_loadu_epi8(zeros, _bzhi_u64(UINT64_MAX, left), text);
      last_four = _mm512_mask_loadu_epi8(zeros, _bzhi_u64(UINT64_MAX, second_left),
                                         text + (left - second_left));
    }
    first_four = _mm512_xor_si512(first_four, zeros);
    last_four = _mm512_xor_si512(last_four, zeros);
    highest = _mm512_max_epu8(highest, _mm512_max_epu8(first_four, last_four));
    store_eight(first_four, last_four, lanes);
    if (bracket - text < 128) break;
  }
  const __m512i limits = all_quarters(_mm_insert_epi8(_mm_set1_epi8(9), 0, 15));
  return *bracket == ']' && _mm512_cmpgt_epu8_mask(highest, limits) == 0;
}

NUMALOC_AVX2 bool read_hex_avx2(const char* text, size_t count, Address* lanes) {
  const __m256i spelling = both_halves(_mm_setr_epi8('0', '1', '2', '3', '4', '5', '6', '7', '8',
                                                     '9', 'a', 'b', 'c', 'd', 'e', 'f'));
  const __m256i low_byte_first =
      both_halves(_mm_setr_epi8(14, 12, 10, 8, 6, 4, 2, 0, -1, -1, -1, -1, -1, -1, -1, -1));
  __m256i misspelt = _mm256_setzero_si256();
  uint64_t faults = 0;
  for (; count >= 2; count -= 2, text += 2 * kHexItemBytes, lanes += 2) {
    const char* second = text + kHexItemBytes;
    faults |= hex_prefix_faults(text) | hex_prefix_faults(second);
    const __m256i digits = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(second + 3),
                                               reinterpret_cast<const __m128i*>(text + 3));
    const __m256i letters = _mm256_cmpgt_epi8(digits, _mm256_set1_epi8('9'));
    const __m256i values =
        _mm256_and_si256(_mm256_add_epi8(digits, _mm256_and_si256(letters, _mm256_set1_epi8(9))),
                         _mm256_set1_epi8(0x0f));
    misspelt =
        _mm256_or_si256(misspelt, _mm256_xor_si256(digits, _mm256_shuffle_epi8(spelling, values)));
    const __m256i bytes = _mm256_maddubs_epi16(values, _mm256_set1_epi16(1 << 8 | 16));
    const __m256i both = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(bytes, low_byte_first), 0x08);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(lanes), _mm256_castsi256_si128(both));
  }
  return faults == 0 && _mm256_testz_si256(misspelt, misspelt) &&
         read_hex_portable(text, count, lanes);
}
#endif

}  // namespace

const AddressLists& address_lists([[maybe_unused]] ScanPath path) {
#if defined(__x86_64__)
  static constexpr AddressLists kAvx512 = {read_decimal_avx512, read_hex_avx2};
  static constexpr AddressLists kAvx2 = {read_decimal_avx2, read_hex_avx2};
  if (path == ScanPath::kFastest && has_avx512()) return kAvx512;
  if (path <= ScanPath::kAvx2 && has_avx2()) return kAvx2;
#endif
  static constexpr AddressLists kPortable = {read_decimal_portable, read_hex_portable};
  return kPortable;
}

}  // namespace numaloc::omniprobe
