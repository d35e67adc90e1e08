// From a program to its operands' access maps, without visiting every workgroup's every range.
//
// A *part* is one site's accesses to an operand in one workgroup, relative to the first. A
// workgroup's *pattern* is its parts, relative to the lowest. Kernels have few patterns and fewer
// parts, so each is turned into a profile once, and then moved to wherever it occurs.
#pragma once

#include <span>
#include <tuple>
#include <vector>

#include "footprint/access_map.hpp"
#include "support/interner.hpp"

namespace numaloc {

using Fingerprint = std::pair<uint64_t, uint64_t>;

class AccessPatterns {
 public:
  // `operands` are sorted and disjoint. The program must outlive this object.
  // `roles`, if given, holds for each site the Operation that it counts as, or 0 to leave it out.
  AccessPatterns(const Program& program, std::span<const Interval> operands, Progress& progress,
                 std::span<const uint8_t> roles = {});

  // Safe to call from several threads.
  AccessMap map(size_t operand, Progress& progress) const;

  // The runs of lanes that an operand's map is made from, which foretell the time it will take.
  double lane_runs(size_t operand) const;

  // A 128-bit hash for each operand. Where two are equal, the maps differ only by the distance
  // between the operands, and the programs have the same workgroups with the same work.
  std::vector<Fingerprint> fingerprints(Progress& progress) const;

 private:
  class Collector;
  class Profiler;

  struct Access {
    Op op;
    uint64_t trips;
  };
  struct PlacedPart {
    Address origin;
    uint64_t part;
    auto operator<=>(const PlacedPart&) const = default;
  };
  struct Member {
    Address origin;
    uint32_t pattern, workgroup;
    bool operator<(const Member& other) const {
      return std::tie(pattern, origin, workgroup) <
             std::tie(other.pattern, other.origin, other.workgroup);
    }
  };
  struct Patterns {
    Interval bytes;
    Interner<Access> parts;
    Interner<PlacedPart> patterns;
    std::vector<Member> members;  // sorted

    bool starts_class(std::vector<Member>::const_iterator at) const {
      return at == members.begin() || at->pattern != (at - 1)->pattern ||
             at->origin != (at - 1)->origin;
    }
  };

  const Program& program_;
  std::vector<Operation> operations_;  // by site
  std::vector<Patterns> operands_;
};

}  // namespace numaloc
