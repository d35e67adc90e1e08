// Wide vectors are chosen at run time: only functions marked NUMALOC_AVX2 or NUMALOC_AVX512 use
// them, and only if has_avx2() or has_avx512().
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>

#define NUMALOC_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define NUMALOC_AVX512 __attribute__((target("avx512bw,avx512dq,avx512vl,bmi,bmi2")))

namespace numaloc {

inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }

// Intel's processors from before VBMI2 lower their clock for 512-bit multiplications.
inline bool has_avx512() { return __builtin_cpu_supports("avx512vbmi2"); }

}  // namespace numaloc
#else
#define NUMALOC_AVX2
#define NUMALOC_AVX512
#endif
