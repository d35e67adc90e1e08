#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "support/interner.hpp"
#include "trace/program.hpp"

namespace numaloc {

// Cuts 1 to kMaxLanes addresses into constant-stride runs, relative to the first, and returns how
// many it wrote. Lossless and in lane order: a broadcast is a run of stride 0.
size_t cut_into_runs(std::span<const Address> lanes, Run* runs);

// The one way to make a Program. Ops may arrive in any interleaving of streams. Not thread-safe.
class ProgramBuilder {
 public:
  struct Options {
    std::optional<Grid> grid;  // unstated, each extent is the largest index plus one
    // For sources with no dependencies: a wave waits for its loads before a store, and before it
    // returns to a site that it has left.
    bool assume_waits = false;
    bool fold_loops = true;  // find the loops in streams that arrive unrolled
  };

  uint32_t add_site(const Site& site);
  std::vector<Site>& sites() { return sites_; }
  uint32_t add_work(const Work& work) { return works_.intern(work); }
  // Returns the value for Op::table.
  uint32_t add_table(std::span<const int64_t> offsets_bytes);

  uint32_t add_shape(std::span<const Run> runs) { return shapes_.intern(runs); }
  uint32_t add_shape(std::span<const Address> lanes);
  uint32_t add_tile(std::span<const TileRecord> records) { return tiles_.intern(records); }
  // The tile of a single record; its op's address is that of the first lane.
  uint32_t add_record_tile(uint32_t shape);

  // Finds or makes the stream that starts at `first_wave` of a workgroup.
  uint32_t stream(const Grid& workgroup, uint32_t first_wave, uint32_t num_waves = 1,
                  uint32_t observed_die = kUnknownDie);
  // An access to kEmptyTile, and a loop of no trips with its body, are left out.
  void append(uint32_t stream, const Op& op) { pending_[stream].ops.push_back(op); }
  void append(uint32_t stream, std::span<const Op> ops);
  // Finds their loops at once, so that a long kernel is never held unrolled.
  void append_folded(uint32_t stream, std::span<const Op> ops);

  // Workgroups with no access are left out.
  Program finish(const Options& options) &&;
  // For a source that holds its records more compactly than ops: `supply(stream, ops)` fills in one
  // stream at a time, `total_ops` in all, and only their folded form is ever held together.
  using Supply = std::function<void(uint32_t stream, std::vector<Op>& ops)>;
  Program finish(const Options& options, size_t total_ops, const Supply& supply) &&;

 private:
  struct StreamKey {
    uint32_t z, y, x, first_wave;
    auto operator<=>(const StreamKey&) const = default;
  };
  struct PendingStream {
    std::vector<Op> ops;
    uint32_t num_waves, observed_die;
  };

  std::vector<Site> sites_;
  Interner<Work> works_;
  Interner<int64_t> tables_;
  Interner<Run> shapes_;
  Interner<TileRecord> tiles_;
  std::vector<uint32_t> record_tiles_;  // by shape
  Interner<StreamKey> stream_keys_;
  std::vector<PendingStream> pending_;
};

}  // namespace numaloc
