// One dispatch of an NVIDIA trace, as all its readers build it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "readers/sass/opcode.hpp"
#include "trace/program_builder.hpp"

namespace numaloc::sass {

using Counts = std::map<std::string, uint64_t, std::less<>>;
void count(Counts& counts, std::string_view key, uint64_t amount = 1);

// Asked once per dispatch, with its id and kernel name, before any of its addresses is parsed.
using Wants = std::function<bool(uint64_t, std::string_view)>;

void check_dispatch_count(size_t dispatches);  // throws LimitError

// Shared-memory offsets stay below this, even with a cluster's rank above the low 24 bits.
inline constexpr Address kSharedOffsetLimit = Address{1} << 28;
inline constexpr Address kWindowBytes = Address{16} << 20;

struct Header {
  uint64_t id = 0;
  std::string kernel = "unknown";
  std::optional<Grid> grid;
  uint32_t warps = 0, registers = 0, shared_bytes = 0;
  uint32_t sm_version = 0;  // 80 for sm_80
  // Where generic addresses mean shared and local memory.
  Address shared_base = 0, local_base = 0;

  // Each fails on a size that CUDA does not allow. The last two take "x,y,z".
  bool set_grid(const Grid& extents);
  bool set_block(const Grid& extents);
  bool take_grid(std::string_view& text);
  bool take_block(std::string_view& text);
  bool holds(const Grid& block) const;
};

// Takes "x,y,z", each below 2^31.
bool take_triple(std::string_view& text, Grid& triple);

struct ParsedDispatch {
  Header header;
  Program program;
  std::optional<uint64_t> flops;  // known from an instruction stream
  Counts dropped_lanes;
  Counts caveats;  // for the user, each to be followed by its count
};

class DispatchBuilder {
 public:
  // The op for one instruction's active lanes, less those that are not in global memory.
  std::optional<Op> access(const Opcode& opcode, uint32_t line, uint32_t pc,
                           std::span<Address> lanes);
  // The op for one TMA transfer, whose elements become lanes of up to 16 bytes.
  std::optional<Op> bulk_access(const Opcode& opcode, uint32_t line, uint32_t pc,
                                std::span<const Address> elements, uint32_t element_bytes);
  bool is_shared(Address address) const { return address - header.shared_base < kWindowBytes; }
  // Accounts for an instruction that has addresses and is not a global access.
  void pass_over(const Opcode& opcode, std::string_view name, uint32_t lanes);

  ParsedDispatch finish(ProgramBuilder::Options options) &&;

  Header header;
  ProgramBuilder program;
  Counts caveats;
  uint64_t shared_lanes = 0, local_lanes = 0, invalid_lanes = 0;
  uint64_t copy_destinations = 0;  // LDGSTS lines that were dropped for their shared address

 private:
  uint32_t site(const Opcode& opcode, uint32_t line, uint32_t pc, uint32_t width_bytes);

  bool has_copy_source_ = false;
  Interner<std::array<uint32_t, 4>> sites_;
  std::vector<Address> bulk_lanes_;
  std::vector<TileRecord> bulk_records_;
};

}  // namespace numaloc::sass
