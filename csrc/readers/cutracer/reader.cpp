#include "readers/cutracer/reader.hpp"

#include <utility>

#include "readers/json_text.hpp"
#include "readers/limits.hpp"
#include "readers/sass/words.hpp"

namespace numaloc::cutracer {

// What a line may say. Its keys are sorted, so its type is known only at its end.
struct Reader::Object {
  std::string_view type, last_key;
  uint64_t context = 0, trace_index = 0;
  std::optional<uint64_t> id, opcode_id;
  bool has_block = false, has_warp = false, has_lanes = false, has_plain_name = false;
  sass::WarpRecord record;
  sass::Lanes lanes;
  Metadata metadata;
};

namespace {

// `visit` takes each member's value.
template <class Visit>
bool take_object(std::string_view& text, Visit&& visit) {
  if (!take_symbol(text, '{')) return false;
  while (!take_symbol(text, '}')) {
    std::string_view key;
    if (!take_string(text, key) || !take_symbol(text, ':') || !visit(key)) return false;
    if (!take_symbol(text, ',')) return take_symbol(text, '}');
  }
  return true;
}

bool skip(std::string_view& text) { return skip_value(text, kMaxNesting) == Skipped::kDone; }

template <class Unsigned>
bool take_unsigned(std::string_view& text, Unsigned& value) {
  uint64_t number;
  if (!take_whole_number(text, number) || !std::in_range<Unsigned>(number)) return false;
  value = static_cast<Unsigned>(number);
  return true;
}

template <class Unsigned, size_t kSize>
bool take_array(std::string_view& text, std::array<Unsigned, kSize>& values) {
  for (size_t at = 0; at < kSize; ++at) {
    if (!take_symbol(text, at == 0 ? '[' : ',') || !take_unsigned(text, values[at])) return false;
  }
  return take_symbol(text, ']');
}

// "@!P0 LDG.E R2, desc[UR4][R2.64] ;" has the opcode LDG.E.
bool take_opcode(std::string_view& text, std::string_view& opcode) {
  std::string_view sass;
  if (!take_string(text, sass)) return false;
  do {
    skip_spaces(sass);
    opcode = sass::take_word(sass);
  } while (opcode.starts_with('@') || opcode == "{");
  opcode = opcode.substr(0, opcode.find(';'));
  if (!sass::is_opcode(opcode)) opcode = {};
  return true;
}

bool take_instructions(std::string_view& text, std::map<uint64_t, std::string>& opcodes) {
  return take_object(text, [&](std::string_view number) {
    uint64_t id;
    std::string_view opcode;
    const auto visit = [&](auto key) {
      return key == "sass" ? take_opcode(text, opcode) : skip(text);
    };
    if (!take_integer(number, id) || !take_object(text, visit)) return false;
    opcodes[id] = opcode;
    return true;
  });
}

bool take_metadata_member(std::string_view& text, std::string_view key, Reader::Object& object) {
  sass::Header& header = object.metadata.header;
  if (key == "instructions") return take_instructions(text, object.metadata.opcodes);
  if (key == "grid" || key == "block") {
    Grid extents;
    return take_array(text, extents) &&
           (key == "grid" ? header.set_grid(extents) : header.set_block(extents));
  }
  if (key == "nregs") return take_unsigned(text, header.registers);
  if (uint32_t bytes; key == "shmem_static" || key == "shmem_dynamic") {
    return take_unsigned(text, bytes) && (header.shared_bytes += bytes, true);
  }
  if (key == "unmangled_name" || (key == "mangled_name" && !object.has_plain_name)) {
    object.has_plain_name = key == "unmangled_name";
    std::string_view name;
    return take_string(text, name) && unescape(name, header.kernel);
  }
  return skip(text);
}

bool take_member(std::string_view& text, std::string_view key, Reader::Object& object) {
  sass::WarpRecord& record = object.record;
  object.last_key = key;
  if (skip_spaces(text); text.starts_with("null")) return skip(text);
  if (key == "addrs") return object.has_lanes = take_array(text, object.lanes);
  if (key == "cta") return object.has_block = take_array(text, record.block);
  if (key == "ctx") return take_unsigned(text, object.context);
  if (key == "grid_launch_id") return take_unsigned(text, object.id.emplace());
  if (key == "opcode_id") return take_unsigned(text, object.opcode_id.emplace());
  if (uint64_t pc; key == "pc")
    return take_unsigned(text, pc) && (record.pc = static_cast<uint32_t>(pc), true);
  if (key == "trace_index") return take_unsigned(text, object.trace_index);
  if (key == "type") return take_string(text, object.type);
  if (key == "warp") return object.has_warp = take_unsigned(text, record.warp);
  if (key == "active_mask") return take_unsigned(text, record.mask);
  if (key == "sass") return take_opcode(text, record.opcode);
  return take_metadata_member(text, key, object);
}

}  // namespace

void Reader::feed(std::string_view text) {
  for (std::string_view line; take_line(text, line);) {
    ++line_number_;
    if (const char* fault = read_line(line)) damage.note(line_number_, fault);
  }
  if (const char* fault = read_line(text)) damage.note(++line_number_, fault);
}

std::vector<sass::ParsedDispatch> Reader::finish() {
  std::vector<sass::ParsedDispatch> dispatches;
  for (Entry& entry : entries_) {
    if (!entry.records) continue;
    sass::Counts& caveats = entry.records->builder.caveats;
    sass::count(caveats, "launches have no kernel_metadata, so their names and grids are unknown",
                !entry.is_described);
    sass::count(caveats,
                "launches have only mem_value_trace, which reads an address after its instruction, "
                "when a load may have overwritten it; mem_addr_trace is exact",
                entry.of_values);
    sass::count(caveats,
                "launches use TMA, whose transfers are left out; Accel-Sim's tracer records their "
                "addresses",
                entry.uses_tma);
    dispatches.push_back(std::move(*std::exchange(entry.records, {})).finish());
  }
  return dispatches;
}

const char* Reader::read_line(std::string_view text) {
  text = sass::trimmed(text);
  if (!text.starts_with('{') && text.find("\":") == text.npos) return nullptr;
  Object object;
  if (!take_object(text, [&](auto key) { return take_member(text, key, object); }) ||
      !text.empty()) {
    const sass::Header& header = object.metadata.header;
    if (header.warps > 0 || header.grid || object.has_plain_name || object.last_key == "block") {
      // The records after it must not be read with an earlier kernel's instructions.
      metadata_.reset();
      uses_tma_ = false;
      open_.clear();
      return "its kernel_metadata is cut short or garbled";
    }
    if (text.empty()) return "it is cut short";
    return object.last_key == "addrs" ? "it does not have 32 addresses" : "it is garbled";
  }
  if (object.type == "kernel_metadata") {
    metadata_ = std::move(object.metadata);
    uses_tma_ = std::ranges::any_of(metadata_->opcodes, [](const auto& each) {
      return sass::classify(each.second).role == sass::Role::kBulkCopy;
    });
    open_.clear();
    return nullptr;
  }
  // Before metadata was written, another run was appended to the same file.
  if (std::exchange(last_trace_index_, object.trace_index) > 0 && object.trace_index == 0 &&
      !metadata_) {
    open_.clear();
  }
  if (object.type == "tma_trace" && object.id) {
    const auto found = open_.find({object.context, *object.id});
    (found == open_.end() ? uses_tma_ : found->second->uses_tma) = true;
  }
  const bool has_addresses = object.type == "mem_addr_trace" || object.type == "mem_value_trace" ||
                             object.type == "mem_trace";
  if (has_addresses) return read_access(object);
  return object.has_lanes ? "it has addresses, but its type is not one that numaloc knows"
                          : nullptr;
}

const char* Reader::read_access(Object& object) {
  if (!object.id || !object.has_block || !object.has_warp || !object.has_lanes) {
    return "it lacks grid_launch_id, cta, warp or addrs";
  }
  if (object.record.opcode.empty() && metadata_ && object.opcode_id) {
    const auto found = metadata_->opcodes.find(*object.opcode_id);
    if (found != metadata_->opcodes.end()) object.record.opcode = found->second;
  }
  if (object.record.opcode.empty()) return "no kernel_metadata line before it has its opcode_id";
  const Entry& entry = entry_of(object);
  // With both kinds on, each access is logged twice, and its addresses come first.
  if (!entry.records || entry.of_values != (object.type == "mem_value_trace")) return nullptr;
  return entry.records->add(object.record, object.lanes);
}

Reader::Entry& Reader::entry_of(const Object& object) {
  Entry*& entry = open_[{object.context, *object.id}];
  if (entry) return *entry;
  sass::check_dispatch_count(entries_.size() + 1);
  entry = &entries_.emplace_back(
      Entry{object.type == "mem_value_trace", metadata_.has_value(), uses_tma_});
  sass::Header header = metadata_ ? metadata_->header : sass::Header();
  header.id = *object.id;
  if (wants_(header.id, header.kernel)) {
    entry->records = std::make_unique<sass::WarpRecords>();
    entry->records->builder.header = std::move(header);
  }
  return *entry;
}

}  // namespace numaloc::cutracer
