#include "placement/grouping.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>
#include <tuple>

namespace numaloc {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

// Union-find in which each set is also a list. A root is the head of its list.
class Chains {
 public:
  explicit Chains(std::span<const double> work)
      : parent_(work.size()),
        next_(work.size(), kNone),
        count_(work.size(), 1),
        work_(work.begin(), work.end()) {
    std::iota(parent_.begin(), parent_.end(), 0);
    tail_ = parent_;
  }

  uint32_t root(uint32_t of) {
    while (parent_[of] != of) of = parent_[of] = parent_[parent_[of]];
    return of;
  }
  uint32_t next(uint32_t after) const { return next_[after]; }

  void join(std::span<const uint32_t> members, ClusterLimits limits) {
    roots_.clear();
    for (const uint32_t member : members) roots_.push_back(root(member));
    std::ranges::sort(roots_);
    roots_.erase(std::ranges::unique(roots_).begin(), roots_.end());
    size_t count = 0;
    double work = 0;
    for (const uint32_t each : roots_) count += count_[each], work += work_[each];
    if (roots_.size() < 2 || count > limits.workgroups || work > limits.work) return;
    const uint32_t head = roots_.front();
    for (const uint32_t each : std::span(roots_).subspan(1)) {
      next_[tail_[head]] = each;
      tail_[head] = tail_[each];
      parent_[each] = head;
    }
    count_[head] = count;
    work_[head] = work;
  }

 private:
  std::vector<uint32_t> parent_, next_, tail_;
  std::vector<size_t> count_;
  std::vector<double> work_;
  std::vector<uint32_t> roots_;
};

double total_work(std::span<const uint32_t> workgroups, std::span<const double> work) {
  double sum = 0;
  for (const uint32_t each : workgroups) sum += work[each];
  return sum;
}

}  // namespace

Clusters cluster(Edges edges, std::span<const uint32_t> firm, std::span<const uint32_t> loose,
                 std::span<const double> work, ClusterLimits limits) {
  edges.check(work.size());
  Chains chains(work);
  const auto join_all = [&](std::span<const uint32_t> chosen, ClusterLimits within) {
    for (const uint32_t edge : chosen) {
      if (edge >= edges.size()) throw InputError("no such edge");
      chains.join(edges[edge], within);
    }
  };
  join_all(firm, limits);
  std::vector<bool> opens_cluster(work.size());
  for (uint32_t each = 0; each < work.size(); ++each) {
    opens_cluster[each] = chains.root(each) == each;
  }
  join_all(loose, limits);
  join_all(loose, {work.size(), std::numeric_limits<double>::infinity()});

  Clusters clusters;
  for (uint32_t head = 0; head < work.size(); ++head) {
    if (chains.root(head) != head) continue;
    for (uint32_t each = head; each != kNone; each = chains.next(each)) {
      if (opens_cluster[each]) {
        clusters.starts.push_back(static_cast<uint32_t>(clusters.workgroups.size()));
      }
      clusters.workgroups.push_back(each);
    }
  }
  clusters.starts.push_back(static_cast<uint32_t>(work.size()));
  return clusters;
}

std::vector<uint32_t> pack(Edges clusters, std::span<const double> work,
                           std::span<const double> pull, std::span<const uint32_t> quota) {
  clusters.check(work.size());
  const size_t partitions = quota.size();
  if (pull.size() != work.size() * partitions ||
      std::reduce(quota.begin(), quota.end(), size_t{0}) < clusters.members.size()) {
    throw InputError("the partitions do not match the workgroups");
  }
  struct Piece {
    double work;
    std::span<const uint32_t> members;
    bool operator<(const Piece& other) const {
      return std::pair(work, other.members.data()) < std::pair(other.work, members.data());
    }
  };
  std::priority_queue<Piece> waiting;
  const auto enqueue = [&](std::span<const uint32_t> members) {
    if (!members.empty()) waiting.push({total_work(members, work), members});
  };
  for (uint32_t each = 0; each < clusters.size(); ++each) enqueue(clusters[each]);

  std::vector<uint32_t> partition_of(work.size());
  std::vector<size_t> room(quota.begin(), quota.end());
  std::vector<double> load(partitions), pulls(partitions);
  while (!waiting.empty()) {
    const auto members = waiting.top().members;
    waiting.pop();
    std::ranges::fill(pulls, 0);
    for (const uint32_t member : members) {
      for (size_t to = 0; to < partitions; ++to) pulls[to] += pull[member * partitions + to];
    }
    const auto merit = [&](size_t to) {
      return std::tuple(std::min(room[to], members.size()), pulls[to], -load[to]);
    };
    uint32_t best = 0;
    for (uint32_t to = 1; to < partitions; ++to) best = merit(to) > merit(best) ? to : best;
    const auto taken = members.first(std::min(room[best], members.size()));
    for (const uint32_t member : taken) partition_of[member] = best;
    room[best] -= taken.size();
    load[best] += total_work(taken, work);
    enqueue(members.subspan(taken.size()));
  }
  return partition_of;
}

}  // namespace numaloc
