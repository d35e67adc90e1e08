// Producers and consumers: whose writes in an earlier dispatch each workgroup reads.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "footprint/access_map.hpp"

namespace numaloc {

// Bytes that pass between two classes, or two workgroups.
struct Transfer {
  uint32_t producer, consumer;
  uint64_t size_bytes;
};

// What one operand of a consumer reads from one operand of a producer. Where several workgroups of
// the producer wrote a byte, their order is unknown, and all count as its writers.
struct Handoff {
  std::shared_ptr<const AccessMap> producer, consumer;
  uint32_t producer_dispatch;
  uint64_t size_bytes = 0;
  std::vector<Transfer> pairs;  // of classes; empty if there are too many to list
};

// An operand's side of the hand-offs. Those are found in the order of dispatches, on one thread,
// so whatever they are sure to need is found here, on any.
struct Exchange {
  Exchange(std::shared_ptr<const AccessMap> of, Progress& progress);

  std::shared_ptr<const AccessMap> map;
  // Both empty if nothing is written: most operands are inputs that take part in no hand-off.
  std::vector<Interval> read, written;
};

class WriteHistory {
 public:
  // What an operand reads of the writes recorded so far, by producer.
  std::vector<Handoff> handoffs(const Exchange& exchange, Progress& progress) const;
  void record_writes(const Exchange& exchange, uint32_t dispatch);

 private:
  struct Writer {
    std::shared_ptr<const AccessMap> map;  // freed once all that it wrote is overwritten
    uint32_t dispatch;
    Address end;
  };
  std::map<Address, Writer> last_writers_;  // by start; disjoint
};

struct HandoffSummary {
  std::array<uint64_t, 2> fan_in, fan_out;  // least and most
  double same_partition;                    // the share of bytes, summed over pairs of workgroups
};

// Needs at least one pair.
HandoffSummary summarise(const Handoff& handoff, std::span<const uint32_t> producer_partitions,
                         std::span<const uint32_t> consumer_partitions);

// The pairs of classes as pairs of workgroups, stopping after `limit`.
std::vector<Transfer> workgroup_pairs(const Handoff& handoff, size_t limit);

}  // namespace numaloc
