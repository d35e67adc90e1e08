#pragma once

#include <span>
#include <vector>

#include "readers/recording/recording.hpp"

namespace numaloc {

// Adds records to recordings. A site nearly always repeats its last lane shape, and one comparison
// with that shape then replaces the filter, the segmentation and two table look-ups.
// Recordings must keep their addresses, and outlive this.
class Recorder {
 public:
  // With `filter_lanes`, lanes in AMD's other address spaces are dropped and counted.
  // Without it, addresses must be below kAddressLimit.
  explicit Recorder(bool filter_lanes) : filter_lanes_(filter_lanes) {}

  // Takes 1 to kMaxLanes lanes.
  void add(Recording& recording, const WaveKey& wave, const SiteKey& site, const Sighting& sighting,
           std::span<const Address> lanes);

 private:
  static constexpr size_t kSlots = 128;
  static constexpr int kRecentWaveBits = 12;

  struct LastShape {
    const Recording* recording = nullptr;
    SiteKey site = {};
    uint32_t site_shape = 0;
    size_t num_lanes = 0;
    LaneBounds bounds;
    // From the first lane, modulo 2^64. Not over-aligned: glibc is slow to reuse such blocks.
    Address offsets[kMaxLanes];

    bool fits(std::span<const Address> lanes) const;
    void learn(Recording& into, const SiteKey& key, std::span<const Address> lanes);
  };

  uint32_t id_of(const WaveKey& wave, Recording& recording);

  bool filter_lanes_;
  std::vector<LastShape> last_shapes_{kSlots};  // by the site's hash
  // Guesses by hash, each checked before use, which is cheaper than the interner's look-up.
  std::vector<uint32_t> recent_waves_ = std::vector<uint32_t>(1 << kRecentWaveBits);
};

}  // namespace numaloc
