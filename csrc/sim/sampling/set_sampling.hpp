// Looks up only the lines that fall into a few of a cache's sets, which then stand for all.
//
// Refilling a cache of 256 MB after each skip would cost more than the windows do. A batch's lines
// were mostly used together before, so each is taken to hit if its nearest sampled line does.
#pragma once

#include "sim/tag_store.hpp"

namespace numaloc::sim {

class SetSampling {
 public:
  // The other sets go stale, so nothing may read them, and the sample must be a fair one.
  static bool suits(const CacheSpec& spec);

  // For a cache at the lines' homes.
  void look_up(TagStore& tags, Lookup& lookup);
  static DirtyLines clean(TagStore& tags, uint32_t instance);

 private:
  static constexpr uint32_t kOneIn = 8;

  // They are spread evenly, and on no stride.
  static bool is_sampled(uint32_t set) { return set * 0x9e3779b1u <= UINT32_MAX / kOneIn; }

  // Batches of one operand and size. Those with no sampled line are looked up in the other sets,
  // which lack what larger batches fetched. So they may miss only about as often as the rest do.
  struct Like {
    static constexpr float kBatches = 32, kLeeway = 1.1f;

    float miss_rate = 1, spare_misses = 0;

    bool allows(bool is_miss);
  };

  Like& like(const Batch& batch);
  void infer_misses(Lookup& lookup, size_t sampled);
  void infer_victims(Lookup& lookup) const;

  PerLine<uint16_t> indices_{};  // of the sampled lines, in the batch
  PerLine<Line> lines_{};
  Homes homes_{};
  Lookup sample_{};
  std::vector<Like> likes_;
};

}  // namespace numaloc::sim
