#include "readers/nvbit/reader.hpp"

#include <algorithm>
#include <utility>

#include "readers/sass/words.hpp"

namespace numaloc::nvbit {
namespace {

using sass::Role;

constexpr std::string_view kMark = "MEMTRACE: CTX ";
constexpr Address kMaxSharedBytes = 256 << 10;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// The tool's part of a line, which the application may have begun. Empty if there is none.
std::string_view tool_output(std::string_view line) {
  if (line.starts_with(kMark) || line.starts_with("CTA ")) return line;
  size_t start = line.find(kMark);
  if (start == line.npos && contains(line, " - warp ")) start = line.find("CTA ");
  if (start == line.npos && contains(line, " - grid size ")) start = line.find("Kernel ");
  return start == line.npos ? std::string_view() : line.substr(start);
}

}  // namespace

void Reader::feed(std::string_view text) {
  for (std::string_view line; take_line(text, line);) {
    ++line_number_;
    if (const char* fault = read_line(line)) damage.note(line_number_, fault);
  }
  text = sass::trimmed(tool_output(text));
  if (text.empty()) return;
  // A number that was cut would still parse, so only a whole address can end a line here.
  const bool ends_whole = text.size() - text.rfind(" 0x") == 1 + kPaddedBytes;
  if (!ends_whole || read_line(text)) damage.note(++line_number_, "it is cut short");
}

std::vector<sass::ParsedDispatch> Reader::finish() {
  const uint64_t excess = launch_id_excess_.value_or(first_launch_id_ == 1);
  std::vector<sass::ParsedDispatch> launches;
  for (Entry& entry : entries_) {
    if (!entry.claimed) {
      entry.header.id -= std::min(excess, entry.header.id);
      if (wants_(entry.header.id, entry.header.kernel))
        entry.accesses = std::make_unique<Accesses>();
    }
    if (!entry.accesses) continue;
    sass::DispatchBuilder& builder = entry.accesses->builder;
    builder.header = entry.header;
    sass::count(builder.caveats,
                "launches have no LAUNCH line, so their names and grids are unknown",
                !entry.announced);
    launches.push_back(std::move(builder).finish({.grid = {}, .assume_waits = true}));
    entry.accesses.reset();
  }
  return launches;
}

const char* Reader::read_line(std::string_view text) {
  text = tool_output(text);
  if (text.empty()) return nullptr;
  if (text.starts_with("Kernel ")) return read_launch(text);
  if (text.starts_with("CTA ")) return contains(text, " - warp ") ? read_record(text) : nullptr;
  // Verbose messages put a comma after the context.
  std::string_view rest = text.substr(kMark.size());
  if (sass::take_word(rest).ends_with(',')) return nullptr;
  return rest.starts_with("- LAUNCH") ? read_launch(text) : read_record(text);
}

const char* Reader::read_launch(std::string_view text) {
  DispatchKey launch;
  sass::Header header;
  const char* fault = parse_launch(text, launch, header);
  // Even a damaged line ends the launch before it, where records carry no id.
  if (text.starts_with("Kernel ")) launch.id = unnumbered_launches_++;
  if (fault) return fault;

  header.id = latest_launch_id_ = *launch.id;
  const Key key = {launch.context, header.id};
  if (by_launch_id_.contains(key)) {  // another run, appended to the same file
    by_launch_id_.clear();
    by_record_id_.clear();
  }
  if (!first_launch_id_) first_launch_id_ = header.id;
  Entry& entry = add_entry();
  entry = {.header = std::move(header), .announced = true};
  by_launch_id_[key] = &entry;
  return nullptr;
}

Reader::Entry& Reader::add_entry() {
  sass::check_dispatch_count(entries_.size() + 1);
  return entries_.emplace_back();
}

Reader::Entry& Reader::entry_of(const DispatchKey& launch) {
  if (!launch.id) {
    // Records ahead of any Kernel line form a launch of their own.
    unnumbered_launches_ = std::max<uint64_t>(unnumbered_launches_, 1);
    launch_id_excess_ = 0;
  }
  const uint64_t id = launch.id.value_or(unnumbered_launches_ - 1);
  Entry*& entry = by_record_id_[{launch.context, id}];
  if (entry) return *entry;

  if (!launch_id_excess_ && first_launch_id_) {
    // A launch is announced before its records come, so in NVBit 1.5 their id is always the lower.
    const bool counts_from_one = id > latest_launch_id_
                                     ? first_launch_id_ == 1
                                     : id < latest_launch_id_ && first_launch_id_ > 0;
    launch_id_excess_ = counts_from_one;
  }
  const auto announced = by_launch_id_.find({launch.context, id + launch_id_excess_.value_or(0)});
  const bool found = announced != by_launch_id_.end() && !announced->second->claimed;
  entry = found ? announced->second : &add_entry();
  entry->claimed = true;
  entry->header.id = id;
  if (wants_(id, entry->header.kernel)) entry->accesses = std::make_unique<Accesses>();
  return *entry;
}

const char* Reader::read_record(std::string_view text) {
  Record record;
  if (const char* fault = parse_record(text, record)) return fault;
  const Entry& entry = entry_of(record.launch);
  if (!entry.accesses) return nullptr;
  if (!entry.header.holds(record.block)) return "its thread block is outside the launch's grid";
  Lanes lanes;
  if (const char* fault = parse_lanes(record.addresses, lanes)) return fault;
  add(*entry.accesses, record, classify(record.opcode), lanes);
  return nullptr;
}

const sass::Opcode& Reader::classify(std::string_view name) {
  auto found = opcodes_.find(name);
  if (found == opcodes_.end()) found = opcodes_.emplace(name, sass::classify(name)).first;
  return found->second;
}

// A block's warps are numbered as they first appear.
Reader::Warp& Reader::warp_of(Accesses& accesses, const Record& record) {
  const auto [x, y, z] = record.block;
  const uint32_t id = accesses.slots.intern(std::array{x, y, z, record.slot});
  if (id == accesses.warps.size()) {
    const uint32_t block = accesses.blocks.intern(std::array{x, y, z, 0u});
    if (block == accesses.warps_in_block.size()) accesses.warps_in_block.push_back(0);
    const uint32_t wave = accesses.warps_in_block[block]++;
    accesses.warps.push_back({accesses.builder.program.stream(record.block, wave)});
  }
  return accesses.warps[id];
}

void Reader::add(Accesses& accesses, const Record& record, const sass::Opcode& opcode,
                 Lanes& lanes) {
  sass::DispatchBuilder& builder = accesses.builder;
  Warp& warp = warp_of(accesses, record);
  const std::span<Address> active(lanes.begin(), std::remove(lanes.begin(), lanes.end(), 0));
  if (opcode.role == Role::kAsyncCopy) {
    // The line for the destination comes first: an offset, or just past the start of a window.
    const Address first = active.empty() ? 0 : active[0];
    const bool may_be_shared = first % sass::kWindowBytes < kMaxSharedBytes;
    if (warp.awaits_copy_source) {
      warp.awaits_copy_source = first != 0 && first < sass::kSharedOffsetLimit;
    } else {
      warp.awaits_copy_source = may_be_shared;
    }
    builder.copy_destinations += warp.awaits_copy_source && first != 0;
    if (warp.awaits_copy_source) return;
  }
  if (!opcode.may_be_global()) {
    // Tiled kernels store what they load to shared memory, and may store nothing else for long.
    const bool stores = opcode.role == Role::kShared && writes(opcode.operation);
    if (stores && std::exchange(warp.loads_in_flight, false)) {
      builder.program.append(warp.stream, {.kind = OpKind::kWait});
    }
    return builder.pass_over(opcode, record.opcode, static_cast<uint32_t>(active.size()));
  }
  const auto op = builder.access(opcode, 0, record.pc, active);
  if (!op) return;
  if (opcode.role == Role::kGeneric && opcode.operation != Operation::kAtomic) {
    sass::count(builder.caveats,
                "took generic LD and ST for global, as mem_trace does not say where shared and "
                "local memory lie");
  }
  builder.program.append(warp.stream, *op);
  warp.loads_in_flight |= reads(opcode.operation);
}

}  // namespace numaloc::nvbit
