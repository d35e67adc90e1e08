#include "readers/sass/warp_records.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace numaloc::sass {
namespace {

constexpr Address kMaxSharedBytes = 256 << 10;
constexpr uint32_t kWidestLaneBytes = 16;

}  // namespace

const char* WarpRecords::add(const WarpRecord& record, Lanes& lanes) {
  if (!builder.header.holds(record.block)) return "its thread block is outside the launch's grid";
  Warp& warp = warp_of(record);
  if (!warp.stream) return "its thread block has over 128 warps";
  for (uint32_t off = ~record.mask; off != 0; off &= off - 1) lanes[std::countr_zero(off)] = 0;
  const std::span<Address> active(lanes.begin(), std::remove(lanes.begin(), lanes.end(), 0));
  const Opcode opcode = opcode_of(record);
  if (opcode.role == Role::kAsyncCopy &&
      is_copy_destination(warp, active.empty() ? 0 : active[0])) {
    return nullptr;
  }
  if (!opcode.may_be_global()) {
    // Tiled kernels store what they load to shared memory, and may store nothing else for long.
    const bool stores = opcode.role == Role::kShared && writes(opcode.operation);
    if (stores && std::exchange(warp.loads_in_flight, false)) {
      builder.program.append(*warp.stream, {.kind = OpKind::kWait});
    }
    builder.pass_over(opcode, record.opcode, static_cast<uint32_t>(active.size()));
  } else if (const auto op = builder.access(opcode, 0, record.pc, active)) {
    if (opcode.role == Role::kGeneric && opcode.operation != Operation::kAtomic) {
      count(builder.caveats,
            "took generic LD and ST for global, as the log does not say where shared and local "
            "memory lie");
    }
    builder.program.append(*warp.stream, *op);
    warp.loads_in_flight |= reads(opcode.operation);
  }
  return nullptr;
}

ParsedDispatch WarpRecords::finish() && {
  return std::move(builder).finish({.grid = {}, .assume_waits = true});
}

Opcode WarpRecords::opcode_of(const WarpRecord& record) {
  auto found = opcodes_.find(record.opcode);
  if (found == opcodes_.end())
    found = opcodes_.emplace(record.opcode, classify(record.opcode)).first;
  Opcode opcode = found->second;
  if (std::has_single_bit(record.width_bytes) && record.width_bytes <= kWidestLaneBytes &&
      record.opcode.find('.') == record.opcode.npos) {
    opcode.width_bytes = record.width_bytes;
  }
  return opcode;
}

// A block's warps are numbered as they first appear.
WarpRecords::Warp& WarpRecords::warp_of(const WarpRecord& record) {
  const auto [x, y, z] = record.block;
  const uint32_t id = warp_keys_.intern(std::array{x, y, z, record.warp});
  if (id == warps_.size()) {
    const uint32_t block = blocks_.intern(std::array{x, y, z, 0u});
    if (block == warps_in_block_.size()) warps_in_block_.push_back(0);
    Warp& warp = warps_.emplace_back();
    if (const uint32_t wave = warps_in_block_[block]++; wave < kMaxWaves) {
      warp.stream = builder.program.stream(record.block, wave);
    }
  }
  return warps_[id];
}

// The line for the destination comes first: an offset, or just past the start of a window.
bool WarpRecords::is_copy_destination(Warp& warp, Address first_lane) {
  const std::optional<Address> earlier = std::exchange(warp.copy_destination, {});
  if (earlier ? first_lane != 0 && first_lane < kSharedOffsetLimit
              : first_lane % kWindowBytes < kMaxSharedBytes) {
    builder.copy_destinations += first_lane != 0;
    warp.copy_destination = first_lane;
    return true;
  }
  if (earlier >= kSharedOffsetLimit && *earlier / kWindowBytes == first_lane / kWindowBytes) {
    count(builder.caveats,
          "LDGSTS lines do not alternate between a shared and a global address, so its traffic is "
          "wrong; trace again with a tool that logs both");
  }
  return false;
}

}  // namespace numaloc::sass
