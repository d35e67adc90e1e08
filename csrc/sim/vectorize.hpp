// Runs a loop compiled for the widest vectors that the host has.
#pragma once

#include <atomic>

#include "support/avx.hpp"

namespace numaloc::sim {

enum class VectorWidth { kNone, kPortable, kAvx2, kAvx512 };

inline VectorWidth host_vector_width() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (has_avx512()) return VectorWidth::kAvx512;
  if (has_avx2()) return VectorWidth::kAvx2;
#endif
  return VectorWidth::kPortable;
}

// Tests lower it between runs, to compare the implementations.
inline std::atomic<VectorWidth> vector_width = host_vector_width();

// Inlines all that a function calls, so that it too is compiled for the function's instruction set.
#define NUMALOC_FLATTEN __attribute__((flatten))

template <class Work>
NUMALOC_AVX2 NUMALOC_FLATTEN auto run_with_avx2(const Work& work) {
  return work();
}

template <class Work>
NUMALOC_AVX512 NUMALOC_FLATTEN auto run_with_avx512(const Work& work) {
  return work();
}

template <class Work>
auto vectorized(const Work& work) {
  const VectorWidth width = vector_width.load(std::memory_order_relaxed);
  if (width == VectorWidth::kAvx512) return run_with_avx512(work);
  return width == VectorWidth::kAvx2 ? run_with_avx2(work) : work();
}

}  // namespace numaloc::sim
