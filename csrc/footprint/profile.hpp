// How often, and in which direction, each byte is requested: a step function over addresses.
#pragma once

#include <span>
#include <vector>

#include "footprint/intervals.hpp"
#include "trace/program.hpp"

namespace numaloc {

// The number of records that cover a byte, with the union of their operations.
class Use {
 public:
  Use() = default;
  Use(uint64_t records, uint32_t operations)
      : bits_(static_cast<uint32_t>(std::min(records, kMaxRecords)) << 2 | operations) {}
  static Use none() { return {0, 0}; }

  uint32_t records() const { return bits_ >> 2; }
  bool reads() const { return bits_ & 1; }
  bool writes() const { return bits_ & 2; }
  bool touches() const { return bits_ != 0; }
  bool operator==(const Use&) const = default;

 private:
  static constexpr uint64_t kMaxRecords = (uint64_t{1} << 30) - 1;
  uint32_t bits_;
};

// `use` holds from `address` up to the next step. The last step of a profile is Use::none().
struct Step {
  Address address;
  Use use;
};

// Adds up overlapping intervals into a profile.
class ProfileBuilder {
 public:
  explicit ProfileBuilder(Progress& progress) : progress_(progress) {}

  void add(Interval bytes, uint64_t records, Operation operation);
  // Adds a profile of one operation, moved by `shift`.
  void add(std::span<const Step> profile, Address shift, Operation operation);
  // Valid until the next call, and empties the builder.
  std::span<const Step> finish();

 private:
  struct Edge {
    Address address;
    int64_t change;  // in records, times 4, plus the operation
  };
  void compact();

  Progress& progress_;
  std::vector<Edge> edges_;
  size_t compact_at_ = size_t{1} << 20;
  std::vector<Step> steps_;
};

// The bytes that a program's accesses cover, where each record counts its distinct bytes once.
class Coverage {
 public:
  Coverage(const Program& program, Progress& progress)
      : program_(program), progress_(progress), profile_(progress), cache_(kCachedTiles) {}

  // Calls visit(interval, records) for an access repeated `trips` times. A loop that stands still,
  // or that slides a row along by its own length, costs no more than one trip.
  template <class Visit>
  void for_each_interval(const Op& access, uint32_t trips, Visit&& visit) {
    const bool stepped = access.table == kNoTable;
    const int64_t step = trips > 1 ? access.step_bytes : 0;
    const int64_t travel = stepped ? step * (trips - 1) : 0;
    for (const Piece& piece : pieces(access)) {
      const Address start = access.address + static_cast<Address>(piece.offset_bytes);
      if (stepped && step == 0) {
        visit(Interval{start, start + piece.size_bytes}, uint64_t{piece.records} * trips);
      } else if (stepped && static_cast<uint64_t>(std::abs(step)) == piece.size_bytes) {
        const Address lowest = start + static_cast<Address>(std::min<int64_t>(travel, 0));
        visit(Interval{lowest, lowest + piece.size_bytes * trips}, uint64_t{piece.records});
      } else {
        for (uint32_t trip = 0; trip < trips; ++trip) {
          const Address at =
              program_.address(access, trip) + static_cast<Address>(piece.offset_bytes);
          visit(Interval{at, at + piece.size_bytes}, uint64_t{piece.records});
          if (trip % 4096 == 0) progress_.advance();
        }
      }
    }
  }

 private:
  static constexpr size_t kCachedTiles = 256;
  struct Piece {
    int64_t offset_bytes;
    uint64_t size_bytes;
    uint32_t records;
  };
  struct CachedTile {
    uint32_t tile = kEmptyTile;
    uint32_t width_bytes = 0;
    std::vector<Piece> pieces;
  };
  const std::vector<Piece>& pieces(const Op& access);

  const Program& program_;
  Progress& progress_;
  ProfileBuilder profile_;
  std::vector<Interval> lanes_;
  std::vector<CachedTile> cache_;  // direct-mapped: a gather's tiles are all different
};

}  // namespace numaloc
