// What an NVIDIA machine instruction does, from its opcode as NVBit spells it (LDG.E.64.SYS).
#pragma once

#include <cstdint>
#include <string_view>

#include "trace/program.hpp"

namespace numaloc::sass {

inline constexpr uint32_t kWarpLanes = 32;
inline constexpr uint32_t kRegisterBytes = 4;

enum class Role : uint8_t {
  kVector,  // any opcode that is not listed
  kScalar,  // uniform datapath, control flow, constants and cache control
  kMatrix,
  kGlobal,     // this and the roles up to kTexture access memory
  kGeneric,    // its address decides between global, shared and local memory
  kAsyncCopy,  // LDGSTS: global to shared, logged once for each of the two addresses
  kBulkCopy,   // TMA
  kBulkOther,  // a TMA line that moves nothing between global memory and the SM
  kShared,
  kLocal,
  kTexture,
  kBarrier,
  kExit,
  kCommitCopies,  // closes a group of async copies
  kAwaitCopies,   // waits until at most N groups are in flight
  kAwaitPhase,    // waits at an mbarrier
};

// What a memory instruction's suffixes say about it. The fields are those of Site.
struct Modifiers {
  CachePolicy cache_policy = {};
  Eviction eviction = {};
  Scope scope = {};
  Ordering ordering = {};
  AtomicKind atomic_kind = {};
  Known result_used = {}, to_lds = {};
};

struct Opcode {
  Role role = Role::kVector;
  Operation operation = Operation::kRead;
  uint32_t width_bytes = kRegisterBytes;  // per lane
  uint32_t flops = 0;                     // per warp for kMatrix, else per lane
  Modifiers modifiers = {};
  MatrixType matrix_type = {};
  MatrixKind matrix_kind = {};
  uint8_t sms = 1;  // that each do `flops`

  bool may_be_global() const {
    return role == Role::kGlobal || role == Role::kGeneric || role == Role::kAsyncCopy;
  }
  bool is_bulk() const { return role == Role::kBulkCopy || role == Role::kBulkOther; }
};

// Capitals, digits, dots and underscores, and the x of a shape.
bool is_opcode(std::string_view text);

Opcode classify(std::string_view text);
// Whether it is a load, store, atomic or copy, in any address space.
bool accesses_memory(std::string_view text);

// For a fact about several instructions, which becomes unknown if they disagree.
template <class Fact>
void keep_if_equal(Fact& fact, Fact other) {
  if (fact != other) fact = Fact::kUnknown;
}

}  // namespace numaloc::sass
