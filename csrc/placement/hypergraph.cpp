#include "placement/hypergraph.hpp"

#include <algorithm>
#include <unordered_map>

#include "support/hash.hpp"

namespace numaloc {
namespace {

// A page's signature is the sum, over workgroups, of a random number times the bytes requested.
// Being linear, it is kept up to date in constant time per event.
using Signature = unsigned __int128;

// Keeps a weighted page of 1 GB within 63 bits.
constexpr uint32_t kMaxRecords = 1 << 16;

struct SignatureHash {
  size_t operator()(Signature each) const {
    return mix(static_cast<uint64_t>(each >> 64), static_cast<uint64_t>(each));
  }
};

class Builder {
 public:
  Builder(uint32_t page_shift, bool list_pages, size_t max_members)
      : shift_(page_shift), list_pages_(list_pages), max_members_(max_members) {}

  void add(const AccessMap& map, int64_t weight, Progress& progress) {
    std::vector<Signature> signatures(map.classes().size());
    for (size_t access_class = 0; access_class < signatures.size(); ++access_class) {
      for (const uint32_t member : map.members(access_class))
        signatures[access_class] += mix(mix(1, member), 2);
    }
    ActiveClasses active(map);
    map_ = &map;
    active_ = &active;
    records_.assign(signatures.size(), 0);
    size_t seen = 0;
    for (const AccessMap::Event& event : map.events()) {
      advance_to(event.address);
      const int64_t after = weight * std::min(event.use.records(), kMaxRecords);
      const int64_t before = std::exchange(records_[event.access_class], after);
      const int64_t change = after - before;
      active.update(event.access_class, before != 0, after != 0);
      rate_ += signatures[event.access_class] * static_cast<Signature>(change);
      if (const uint64_t missed = offset(event.address)) {
        corrections_.push_back(
            {map.members(event.access_class), -change * static_cast<int64_t>(missed)});
      }
      if (++seen % 65536 == 0) progress.advance();
    }
    active_ = nullptr;
  }

  Hypergraph finish() {
    advance_to(position_ + page_bytes());
    return std::move(graph_);
  }

 private:
  // A class that began or ended within the page did not request its final rate all through it.
  struct Correction {
    std::span<const uint32_t> members;
    int64_t bytes;
  };

  uint64_t page_bytes() const { return uint64_t{1} << shift_; }
  uint64_t offset(Address address) const { return address & (page_bytes() - 1); }

  void advance_to(Address address) {
    const uint64_t page = position_ >> shift_, last = address >> shift_;
    if (last > page) {
      signature_ += rate_ * (page_bytes() - offset(position_));
      close_pages(page, 1);
      signature_ = rate_ * page_bytes();
      close_pages(page + 1, last - page - 1);
      position_ = last << shift_;
    }
    signature_ += rate_ * (address - position_);
    position_ = address;
  }

  void close_pages(uint64_t first, uint64_t count) {
    if (signature_ != 0 && count != 0) {
      const auto [found, is_new] =
          edges_.try_emplace(signature_, static_cast<uint32_t>(edges_.size()));
      if (is_new) list_members();
      graph_.num_pages[found->second] += count;
      for (uint64_t page = first; list_pages_ && page < first + count; ++page) {
        graph_.pages.push_back(page);
        graph_.edge_of_page.push_back(found->second);
      }
    }
    signature_ = 0;
    corrections_.clear();
  }

  void list_members() {
    if (graph_.members.size() < max_members_) {
      requests_.clear();
      const auto request = [&](std::span<const uint32_t> members, int64_t bytes) {
        for (const uint32_t member : members) requests_.emplace_back(member, bytes);
      };
      if (active_ != nullptr) {
        for (const uint32_t access_class : active_->classes()) {
          request(map_->members(access_class), records_[access_class] << shift_);
        }
      }
      for (const Correction& each : corrections_) request(each.members, each.bytes);
      std::ranges::sort(requests_, {}, &std::pair<uint32_t, int64_t>::first);
      for (size_t at = 0; at < requests_.size();) {
        const uint32_t member = requests_[at].first;
        int64_t bytes = 0;
        for (; at < requests_.size() && requests_[at].first == member; ++at) {
          bytes += requests_[at].second;
        }
        graph_.members.push_back(member);
        graph_.member_bytes.push_back(static_cast<double>(bytes));
      }
    }
    graph_.starts.push_back(static_cast<uint32_t>(graph_.members.size()));
    graph_.num_pages.push_back(0);
  }

  uint32_t shift_;
  bool list_pages_;
  size_t max_members_;
  Hypergraph graph_;
  std::unordered_map<Signature, uint32_t, SignatureHash> edges_;

  const AccessMap* map_ = nullptr;
  const ActiveClasses* active_ = nullptr;
  std::vector<int64_t> records_;  // by class, weighted, at `position_`
  Address position_ = 0;
  Signature rate_ = 0;       // what each byte at `position_` adds
  Signature signature_ = 0;  // of the current page, up to `position_`
  std::vector<Correction> corrections_;
  std::vector<std::pair<uint32_t, int64_t>> requests_;
};

}  // namespace

void Edges::check(size_t num_workgroups) const {
  const bool valid =
      !starts.empty() && starts.back() <= members.size() && std::ranges::is_sorted(starts) &&
      std::ranges::all_of(members, [&](uint32_t member) { return member < num_workgroups; });
  if (!valid) throw InputError("malformed hypergraph");
}

Hypergraph build_hypergraph(std::span<const WeightedMap> maps, uint32_t page_shift, bool list_pages,
                            size_t max_members, Progress& progress) {
  Builder builder(page_shift, list_pages, max_members);
  for (const auto& [map, weight] : maps) builder.add(*map, weight, progress);
  return builder.finish();
}

}  // namespace numaloc
