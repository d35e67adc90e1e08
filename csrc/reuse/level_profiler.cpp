#include "reuse/level_profiler.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace numaloc::reuse {
namespace {

// A cache's worth of followed lines should stay this many, or distances near its size blur.
constexpr uint64_t kAmpleLines = 256;
constexpr uint64_t kFewestLines = 32;
constexpr size_t kFewestCaches = 8;
// Small caches give up lines only until this many halvings have made them cheap to follow.
constexpr uint32_t kCheapHalvings = 3;

}  // namespace

LevelProfiler::LevelProfiler(std::vector<uint64_t> cache_lines, uint64_t exact_lookups,
                             bool with_optimal)
    : cache_lines_(std::move(cache_lines)),
      stacks_(cache_lines_.size()),
      optimal_(with_optimal ? cache_lines_.size() : 0),
      exact_lookups_(exact_lookups),
      next_thinning_(exact_lookups) {}

void LevelProfiler::follow(const sim::Lookups& lookups) {
  if (!lookups.at_home && !is_kept(lookups.instance, instance_halvings_)) return;
  if (lookups.operand >= tallies_.size()) tallies_.resize(lookups.operand + 1);
  while (line_halvings_ < lookups.line_halvings) halve_lines();
  const uint32_t line_halvings = line_halvings_;
  auto miss = lookups.misses.begin();
  for (size_t i = 0; i < lookups.lines.size(); ++i) {
    const sim::Line line = lookups.lines[i];
    const bool is_listed = miss != lookups.misses.end() && *miss % sim::kPartial == i;
    const bool is_partial = is_listed && *miss >= sim::kPartial;
    const bool missed = is_partial ? lookups.counts_partial : is_listed;
    miss += is_listed;
    if (!sim::is_in_sample(line, line_halvings)) continue;
    const uint32_t instance = lookups.at_home ? lookups.homes[i] : lookups.instance;
    if (!is_kept(instance, instance_halvings_)) continue;
    // Asking for the whole batch's slots first lets the host fetch them side by side.
    stacks_.at(instance).prefetch(line);
    batch_.push_back({line, instance, missed, missed && is_partial});
  }

  for (const auto [line, instance, missed, is_new] : batch_) {
    // A write that does not allocate still refreshes a line that it finds.
    const uint64_t lines = lookups.capacity_lines;
    const uint64_t distance = stacks_[instance].use(
        line, lookups.allocates ? LruStack::kNever : (lines - 1) >> line_halvings);
    const bool must_miss =
        !optimal_.empty() && (!optimal_[instance].use(line, lines >> line_halvings) || is_new);
    if (!lookups.are_counted(missed)) continue;
    tallies_[lookups.operand].optimal += must_miss * weight();
    count(tallies_[lookups.operand], is_new ? LruStack::kNever : distance, lines, missed);
  }
  followed_ += batch_.size();
  batch_.clear();
  if (followed_ > next_thinning_) thin();
}

void LevelProfiler::flush(uint32_t instance) {
  forget(instance);
  ++flushes_;
}

void LevelProfiler::forget(uint32_t instance) {
  stacks_.at(instance) = {};
  if (!optimal_.empty()) optimal_[instance] = {};
}

void LevelProfiler::count(Tally& tally, uint64_t distance, uint64_t cache_lines,
                          bool missed) const {
  ++tally.followed;
  if (distance == LruStack::kNever) {
    tally.compulsory += weight();
    return;
  }
  distance <<= line_halvings_;
  if (missed) (distance < cache_lines ? tally.conflict : tally.capacity) += weight();

  // Sizes are rounded up to four significant bits, but never past the level's own.
  const bool fits = distance < cache_lines_.front();
  const int shift = std::max(static_cast<int>(std::bit_width(distance)) - 4, 0);
  const uint64_t rounded_lines = ((distance >> shift) + 1) << shift;
  const size_t bin = 8 * shift + (distance >> shift) + !fits;
  if (bin >= tally.reuses.size()) tally.reuses.resize(bin + 1);
  tally.reuses[bin].lines = fits ? std::min(rounded_lines, cache_lines_.front()) : rounded_lines;
  tally.reuses[bin].lookups += weight();
}

void LevelProfiler::thin() {
  next_thinning_ = followed_ + exact_lookups_ / 8;
  const uint64_t lines_left = cache_lines_.front() >> (line_halvings_ + 1);
  size_t caches_left = 0, lines_held = 0;
  for (uint32_t at = 0; at < stacks_.size(); ++at) {
    caches_left += stacks_[at].size() != 0 && is_kept(at, instance_halvings_ + 1);
    lines_held += stacks_[at].size();
  }
  // A few lines that are used again and again could all be missed by a sample.
  if (lines_held < kAmpleLines) return;
  const bool is_cheap = line_halvings_ + instance_halvings_ >= kCheapHalvings;

  if (lines_left < kAmpleLines && caches_left >= kFewestCaches) {
    ++instance_halvings_;
    for (uint32_t at = 0; at < stacks_.size(); ++at) {
      if (!is_kept(at, instance_halvings_)) forget(at);
    }
  } else if (lines_left >= (is_cheap ? kAmpleLines : kFewestLines)) {
    halve_lines();
  }
}

void LevelProfiler::halve_lines() {
  ++line_halvings_;
  const auto keeps = [&](uint64_t line) { return sim::is_in_sample(line, line_halvings_); };
  for (LruStack& stack : stacks_) {
    if (stack.size() != 0) stack.keep_only(keeps);
  }
  for (OptimalCache& cache : optimal_) cache.halve(keeps);
}

std::vector<Tally> LevelProfiler::end_dispatch() {
  // Only empty caches can be followed exactly again.
  if (std::exchange(flushes_, 0) == stacks_.size()) {
    followed_ = line_halvings_ = instance_halvings_ = 0;
    next_thinning_ = exact_lookups_;
  }
  for (Tally& tally : tallies_) {
    std::erase_if(tally.reuses, [](const Reuses& each) { return each.lookups == 0; });
    tally.reuses.shrink_to_fit();
  }
  return std::exchange(tallies_, {});
}

}  // namespace numaloc::reuse
