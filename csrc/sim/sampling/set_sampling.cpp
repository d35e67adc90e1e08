#include "sim/sampling/set_sampling.hpp"

#include "sim/vectorize.hpp"

namespace numaloc::sim {

bool SetSampling::suits(const CacheSpec& spec) {
  constexpr uint64_t kFewestSets = 1 << 12;
  return spec.hashed && spec.sectors == 1 && !spec.flushed && !spec.cleaned &&
         spec.lines / spec.ways >= kFewestSets;
}

void SetSampling::look_up(TagStore& tags, Lookup& lookup) {
  const Batch& batch = *lookup.batch;
  PerLine<uint32_t> sets;
  tags.find_sets(lookup, sets.data());
  size_t sampled = 0;
  for (size_t first = 0; first < batch.lines.size(); first += 64) {
    const size_t count = std::min<size_t>(batch.lines.size() - first, 64);
    uint64_t chosen = vectorized([&] {
      uint64_t bits = 0;
      for (uint64_t i = 0; i < count; ++i) {
        bits |= uint64_t{is_sampled(sets[first + i])} << i;
      }
      return bits;
    });
    for (; chosen != 0; chosen &= chosen - 1) {
      indices_[sampled++] = static_cast<uint16_t>(first + std::countr_zero(chosen));
    }
  }
  if (sampled == 0) {
    // The other sets see only batches like this one, which is enough to keep a hot line.
    tags.look_up(lookup);
    if (!like(batch).allows(lookup.num_misses != 0)) lookup.num_misses = 0;
    return;
  }
  for (size_t i = 0; i < sampled; ++i) {
    lines_[i] = batch.lines[indices_[i]];
    homes_.partitions[i] = batch.homes->partitions[indices_[i]];
    homes_.frames[i] = batch.homes->frames[indices_[i]];
  }
  const Batch part = batch.with({lines_.data(), sampled}, nullptr, &homes_);
  static_cast<LookupRequest&>(sample_) = lookup;
  sample_.batch = &part;
  tags.look_up(sample_);

  lookup.hits_arrive_at = sample_.hits_arrive_at;
  lookup.num_partial = 0;
  lookup.num_misses = 0;
  // Only memory lies beyond, and what warming reads from there is neither timed nor counted.
  if (!lookup.is_warming || writes(batch.operation)) infer_misses(lookup, sampled);
  infer_victims(lookup);
}

DirtyLines SetSampling::clean(TagStore& tags, uint32_t instance) {
  DirtyLines all;
  for (const Line line : tags.clean(instance, is_sampled).lines) {
    for (Line i = 0; i < kOneIn; ++i) all.lines.push_back(line ^ i);
  }
  all.sectors.resize(all.lines.size(), 1);
  return all;
}

bool SetSampling::Like::allows(bool is_miss) {
  spare_misses = std::min(spare_misses + kLeeway * miss_rate, kBatches);
  if (!is_miss || spare_misses < 1) return false;
  return --spare_misses, true;
}

SetSampling::Like& SetSampling::like(const Batch& batch) {
  const size_t at = batch.row * std::bit_width(2 * kMaxBatch) + std::bit_width(batch.lines.size());
  likes_.resize(std::max(likes_.size(), at + 1));
  return likes_[at];
}

void SetSampling::infer_misses(Lookup& lookup, size_t sampled) {
  const size_t count = lookup.batch->lines.size();
  const auto halfway = [&](size_t to) -> size_t {
    return to == 0 ? 0 : to == sampled ? count : (indices_[to - 1] + indices_[to] + 1) / 2;
  };
  for (const size_t at : std::span(sample_.misses).first(sample_.num_misses)) {
    for (size_t i = halfway(at), end = halfway(at + 1); i < end; ++i) {
      lookup.misses[lookup.num_misses++] = static_cast<uint16_t>(i);
    }
  }
  float& miss_rate = like(*lookup.batch).miss_rate;
  miss_rate += (static_cast<float>(sample_.num_misses) / sampled - miss_rate) / Like::kBatches;
}

// A dirty victim stands for the lines beside it in memory.
void SetSampling::infer_victims(Lookup& lookup) const {
  lookup.num_victims = std::min(sample_.num_victims * kOneIn, kMaxBatch);
  for (size_t i = 0; i < lookup.num_victims; ++i) {
    lookup.victims[i] = sample_.victims[i / kOneIn] ^ i % kOneIn;
    lookup.victim_sectors[i] = 1;
    lookup.evictors[i] = indices_[sample_.evictors[i / kOneIn]];
  }
}

}  // namespace numaloc::sim
