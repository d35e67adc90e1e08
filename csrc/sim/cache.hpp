// A cache level as a stage. TLBs are caches too, whose lines are pages.
#pragma once

#include <vector>

#include "sim/locator.hpp"
#include "sim/miss_slots.hpp"
#include "sim/tag_store.hpp"

namespace numaloc::sim {

// The state of a level's caches. It is apart from the stage because a two-part L2 is on a request's
// path twice: as the near part, and as the home.
class CacheArray {
 public:
  CacheArray(const CacheSpec& spec, uint32_t instances, LineRange range, bool timed);

  const CacheSpec& spec() const { return spec_; }
  bool was_written() const { return tags_.was_written(); }

  // When an instance has taken in all the requests sent to it so far.
  Time accepted_at(uint32_t instance) const {
    return std::max(queues_[instance].port.free_at(), queues_[instance].slots.last_granted());
  }
  // Whether the last of them had to wait for a miss slot, past its turn at the port.
  bool is_out_of_slots(uint32_t instance) const {
    return queues_[instance].slots.last_granted() > queues_[instance].port.free_at();
  }

  void prefetch_queues(uint32_t instance) const { prefetch_bytes(&queues_[instance], 64); }
  void prefetch(uint32_t instance) const {
    tags_.prefetch(instance);
    queues_[instance].slots.prefetch();
  }

  void set_aside(uint64_t lines) { tags_.set_aside(lines); }

 private:
  friend class Cache;

  struct alignas(64) Queues {
    Server port;
    MissSlots slots;
  };

  CacheSpec spec_;
  Time read_service_, write_service_;  // of a line
  TagStore tags_;
  std::vector<Queues> queues_;
  std::vector<uint8_t> is_used_;  // by instance, since it was last emptied
};

class Cache final : public Stage {
 public:
  enum class Policy {
    kWriteAround,   // a write passes down, and does not allocate
    kWriteThrough,  // a write passes down, and allocates
    kWriteBack,     // a write allocates without a fetch: bytes have their own dirty bits
    kCopy,  // holds copies of another instance's lines; only that one counts a miss, or a write
  };

  struct Role {
    Level level;
    Policy policy;
    uint32_t Requester::* owner;       // picks the instance; null for the line's home
    uint32_t first_instance = 0;       // as an observer sees it
    const Locator* locator = nullptr;  // given where evicted lines are already in their home
    Stage* victims_to = nullptr;       // by default, the stage below
    bool passes_atomics = false;       // they execute further out
  };

  Cache(Context& context, CacheArray& array, const Role& role, Stage& below)
      : context_(context), array_(array), role_(role), below_(below) {}

  Timing serve(const Batch& batch) override;

  // Writes back all dirty lines, and returns when that is done. `owners` holds a requester for each
  // instance.
  Time clean(std::span<const Requester> owners, Time now, bool empties);
  // Changes size to suit the context's sample of lines, and keeps those that are in it. A line that
  // stood for its group brings the group back.
  void resample(std::span<const Requester> owners);

 private:
  template <bool kTimed, bool kPlain>
  Timing serve_as(const Batch& batch);
  void pass_by(const Batch& batch);
  Batch misses_of(const Batch& batch);
  template <class Visit>
  void for_each_instance(const Batch& batch, Visit&& visit);
  Timing write_back(std::span<const Line> lines, const Sectors* sectors, uint32_t instance,
                    const Requester& from, Time now);
  Timing write_back_victims(const Batch& batch);
  void put_back(std::span<const Line> lines, uint32_t instance, const Requester& owner,
                bool at_homes, bool are_dirty);
  void report(const Batch& batch, bool counts_partial) const;

  Context& context_;
  CacheArray& array_;
  Role role_;
  Stage& below_;
  Lookup lookup_{};
  PerLine<Line> sent_lines_{};
  PerLine<Sectors> sent_sectors_{};
  Homes sent_homes_{};
};

}  // namespace numaloc::sim
