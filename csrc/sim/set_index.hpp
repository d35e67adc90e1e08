// Which set of a cache a line falls into.
#pragma once

#include "sim/stage.hpp"
#include "support/divisor.hpp"

namespace numaloc::sim {

inline constexpr uint32_t kPassesPerPage = 8;  // a page of 2 MB, over the sets of AMD's L2
// Any three neighbouring bits tell the passes apart, so a band of columns spreads at every pitch.
inline constexpr uint32_t kEveryThirdBit = 0x12492492;

// Numbers each line's set among those of all instances. Lines go to `instance` if the batch has no
// homes. The loops are kept plain to vectorise.
inline void find_sets(const Batch& batch, uint32_t instance, Divisor sets, bool hashed,
                      uint32_t line_halvings, uint32_t* __restrict out) {
  const size_t count = batch.lines.size();
  const Line* indices = batch.homes ? batch.homes->frames.data() : batch.lines.data();
  PerLine<Line> groups;
  if (line_halvings != 0) {
    for (size_t i = 0; i < count; ++i) groups[i] = indices[i] >> line_halvings;
    indices = groups.data();
  }
  const auto per_instance = static_cast<uint32_t>(sets.value());
  const uint32_t first = instance * per_instance;
  if (!hashed && sets.is_power_of_two()) {
    // Sets a power of two apart are stored skewed, or they would collide in the host's caches.
    for (size_t i = 0; i < count; ++i) {
      const uint32_t set = static_cast<uint32_t>(indices[i]) & (per_instance - 1);
      out[i] = first + (set ^ set >> 5 ^ set >> 10);
    }
  } else if (!hashed) {
    for (size_t i = 0; i < count; ++i) out[i] = first + static_cast<uint32_t>(indices[i] % sets);
  } else if (sets.is_power_of_two()) {
    // A hash permutes each pass over the sets, so a contiguous range stays spread evenly.
    // As on a chip, it is linear within a page, so power-of-two strides spread evenly too, and
    // the pages lie anywhere.
    const int shift = std::countr_zero(per_instance);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t pass = indices[i] >> shift;
      const uint32_t repeated = static_cast<uint32_t>(pass) % kPassesPerPage * kEveryThirdBit;
      const uint32_t flipped = repeated >> (31 - shift) ^ scramble(pass / kPassesPerPage);
      out[i] = first + ((static_cast<uint32_t>(indices[i]) ^ flipped) & (per_instance - 1));
    }
  } else {
    const Reciprocal by_sets(per_instance);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t pass = indices[i] / by_sets;
      const auto turn = static_cast<uint32_t>(uint64_t{scramble(pass)} * per_instance >> 32);
      const uint32_t place =
          static_cast<uint32_t>(indices[i]) - static_cast<uint32_t>(pass) * per_instance;
      const uint32_t set = place + turn;
      out[i] = first + std::min(set, set - per_instance);
    }
  }
  if (!batch.homes) return;
  const uint32_t* const homes = batch.homes->partitions.data();
  for (size_t i = 0; i < count; ++i) out[i] += homes[i] * per_instance;
}

}  // namespace numaloc::sim
