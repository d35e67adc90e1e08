// Gathers workgroups that share into clusters, and packs clusters into partitions.
#pragma once

#include <span>
#include <vector>

#include "placement/hypergraph.hpp"

namespace numaloc {

// Cluster c is workgroups[starts[c], starts[c + 1]).
struct Clusters {
  std::vector<uint32_t> starts;
  std::vector<uint32_t> workgroups;
};

struct ClusterLimits {
  size_t workgroups;
  double work;
};

// Joins the workgroups of each edge of `firm`, in turn, unless that would pass the limits.
// The edges of `loose` then only bring clusters next to each other, so that any cut of
// `workgroups` into consecutive pieces parts few sharers.
Clusters cluster(Edges edges, std::span<const uint32_t> firm, std::span<const uint32_t> loose,
                 std::span<const double> work, ClusterLimits limits);

// A partition for each workgroup, filling each partition's `quota` exactly. The heaviest cluster
// goes first, to the partition with room that pulls it most (`pull[workgroup, partition]`) or else
// has the least work. One that fits nowhere is split, and its remainder waits for its own turn so
// as not to spoil the room that a heavier cluster needs.
std::vector<uint32_t> pack(Edges clusters, std::span<const double> work,
                           std::span<const double> pull, std::span<const uint32_t> quota);

}  // namespace numaloc
