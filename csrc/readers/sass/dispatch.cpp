#include "readers/sass/dispatch.hpp"

#include <algorithm>
#include <numeric>

#include "readers/limits.hpp"
#include "readers/text.hpp"

namespace numaloc::sass {
namespace {

// No allocation lies in the first page: a tracer writes 0 where it failed to get an address.
constexpr Address kLowestAddress = 4096;
constexpr uint32_t kBulkLaneBytes = 16;

bool is_valid(Address address) {
  return address - kLowestAddress < kAddressLimit - kMaxWidthBytes - kLowestAddress;
}

// Zero if it is past `limit`.
uint64_t volume(const Grid& extents, uint64_t limit) {
  const auto product = static_cast<unsigned __int128>(extents[0]) * extents[1] * extents[2];
  return product <= limit ? static_cast<uint64_t>(product) : 0;
}

}  // namespace

void count(Counts& counts, std::string_view key, uint64_t amount) {
  if (amount == 0) return;
  auto found = counts.find(key);
  if (found == counts.end()) found = counts.emplace(key, 0).first;
  found->second += amount;
}

void check_dispatch_count(size_t dispatches) {
  if (dispatches > kMaxDispatches) {
    throw LimitError("the trace has over 1,000,000 launches; split it, or trace fewer");
  }
}

bool take_triple(std::string_view& text, Grid& triple) {
  const auto take_comma = [&] { return take(text, ", ") || take(text, ","); };
  return take_integer(text, triple[0]) && take_comma() && take_integer(text, triple[1]) &&
         take_comma() && take_integer(text, triple[2]) &&
         (triple[0] | triple[1] | triple[2]) <= INT32_MAX;
}

bool Header::set_grid(const Grid& extents) {
  if (std::ranges::max(extents) > INT32_MAX || volume(extents, uint64_t{1} << 62) == 0)
    return false;
  grid = extents;
  return true;
}

bool Header::set_block(const Grid& extents) {
  const uint64_t threads = volume(extents, kMaxWaves * kWarpLanes);
  warps = static_cast<uint32_t>((threads + kWarpLanes - 1) / kWarpLanes);
  return warps > 0;
}

bool Header::take_grid(std::string_view& text) {
  Grid extents;
  return take_triple(text, extents) && set_grid(extents);
}

bool Header::take_block(std::string_view& text) {
  Grid extents;
  return take_triple(text, extents) && set_block(extents);
}

bool Header::holds(const Grid& block) const {
  // With no stated grid, the largest whose linear ids fit.
  const Grid extents = grid.value_or(Grid{INT32_MAX, 65535, 32768});
  return block[0] < extents[0] && block[1] < extents[1] && block[2] < extents[2];
}

// In a log with no program counters, one site stands for all instructions of a width and direction.
uint32_t DispatchBuilder::site(const Opcode& opcode, uint32_t line, uint32_t pc,
                               uint32_t width_bytes) {
  const uint32_t id =
      sites_.intern(std::array{line, pc, width_bytes, static_cast<uint32_t>(opcode.operation)});
  const bool is_new = id == program.sites().size();
  if (is_new) program.add_site({line, pc, width_bytes, opcode.operation});
  const auto note = [&](auto& fact, auto stated) {
    if (is_new) fact = stated;
    keep_if_equal(fact, stated);
  };
  Site& site = program.sites()[id];
  const Modifiers& stated = opcode.modifiers;
  note(site.cache_policy, stated.cache_policy);
  note(site.eviction, stated.eviction);
  note(site.scope, stated.scope);
  note(site.ordering, stated.ordering);
  note(site.atomic_kind, stated.atomic_kind);
  note(site.result_used, stated.result_used);
  note(site.to_lds, stated.to_lds);
  return id;
}

std::optional<Op> DispatchBuilder::access(const Opcode& opcode, uint32_t line, uint32_t pc,
                                          std::span<Address> lanes) {
  const bool generic = opcode.role == Role::kGeneric;
  has_copy_source_ |= opcode.role == Role::kAsyncCopy && !lanes.empty();
  size_t kept = 0;
  for (const Address address : lanes) {
    if (generic && is_shared(address)) {
      ++shared_lanes;
    } else if (generic && address - header.local_base < kWindowBytes) {
      ++local_lanes;
    } else if (is_valid(address)) {
      lanes[kept++] = address;
    } else {
      ++invalid_lanes;
    }
  }
  if (kept == 0) return std::nullopt;
  const uint32_t shape = program.add_shape(std::span<const Address>(lanes.first(kept)));
  return Op{.address = lanes[0],
            .argument = program.add_record_tile(shape),
            .site = site(opcode, line, pc, opcode.width_bytes)};
}

std::optional<Op> DispatchBuilder::bulk_access(const Opcode& opcode, uint32_t line, uint32_t pc,
                                               std::span<const Address> elements,
                                               uint32_t element_bytes) {
  const auto for_each_row = [&](auto&& visit) {
    for (size_t first = 0, end; first < elements.size(); first = end) {
      end = first + 1;
      while (end < elements.size() && elements[end] == elements[end - 1] + element_bytes) ++end;
      visit(elements[first], (end - first) * element_bytes);
    }
  };
  uint32_t lane_bytes = kBulkLaneBytes;
  for_each_row([&](Address, uint64_t size_bytes) {
    lane_bytes = static_cast<uint32_t>(std::gcd(size_bytes, lane_bytes));
  });
  bulk_lanes_.clear();
  for_each_row([&](Address start, uint64_t size_bytes) {
    if (!is_valid(start) || !is_valid(start + size_bytes)) {
      invalid_lanes += size_bytes / lane_bytes;
      return;
    }
    for (uint64_t at = 0; at < size_bytes; at += lane_bytes) bulk_lanes_.push_back(start + at);
  });
  if (bulk_lanes_.empty()) return std::nullopt;

  bulk_records_.clear();
  for (std::span<const Address> rest = bulk_lanes_; !rest.empty();) {
    const auto lanes = rest.first(std::min<size_t>(rest.size(), kWarpLanes));
    bulk_records_.push_back(
        {static_cast<int64_t>(lanes[0] - bulk_lanes_[0]), program.add_shape(lanes), 0});
    rest = rest.subspan(lanes.size());
  }
  return Op{.address = bulk_lanes_[0],
            .argument = program.add_tile(bulk_records_),
            .site = site(opcode, line, pc, lane_bytes)};
}

void DispatchBuilder::pass_over(const Opcode& opcode, std::string_view name, uint32_t lanes) {
  if (opcode.role == Role::kShared) {
    shared_lanes += lanes;
  } else if (opcode.role == Role::kLocal) {
    local_lanes += lanes;
  } else if (opcode.role == Role::kVector) {
    count(caveats, "left out the addresses of an unknown instruction, " +
                       std::string(name.substr(0, std::min<size_t>(name.find('.'), 32))));
  } else if (opcode.role == Role::kTexture) {
    count(caveats, "left out texture and surface accesses, whose addresses are not traced");
  } else if (opcode.role == Role::kBulkCopy) {
    count(caveats,
          "left out TMA transfers, which this tracer logs without addresses; trace again with an "
          "Accel-Sim tracer built on NVBit 1.8 or later");
  } else if (opcode.may_be_global()) {
    count(caveats, "left out global accesses whose addresses the tracer did not record");
  }
}

ParsedDispatch DispatchBuilder::finish(ProgramBuilder::Options options) && {
  Counts dropped;
  count(dropped, "lds", shared_lanes);
  count(dropped, "scratch", local_lanes);
  count(dropped, "outside", invalid_lanes);
  count(caveats, "left out lanes whose address is null or outside the address space",
        invalid_lanes);
  if (!has_copy_source_) {
    count(caveats,
          "left out LDGSTS copies, of which this tracer logs only the shared-memory address; trace "
          "again with a newer one",
          copy_destinations);
  }
  options.grid = header.grid;
  return {std::move(header), std::move(program).finish(options), std::nullopt, std::move(dropped),
          std::move(caveats)};
}

}  // namespace numaloc::sass
