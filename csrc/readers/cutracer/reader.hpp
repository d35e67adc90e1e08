// CUTracer's NDJSON: a kernel_metadata line, then one object for each instruction of each warp.
#pragma once

#include <deque>
#include <memory>

#include "readers/damage.hpp"
#include "readers/sass/warp_records.hpp"

namespace numaloc::cutracer {

// Reads one file, or several that were concatenated.
class Reader {
 public:
  explicit Reader(sass::Wants wants) : wants_(std::move(wants)) {}

  // Takes whole lines; only the last call's text may end without a newline.
  void feed(std::string_view text);
  // The wanted dispatches that have a record with addresses, in file order.
  std::vector<sass::ParsedDispatch> finish();

  DamageTally damage;

  struct Metadata {
    sass::Header header;
    std::map<uint64_t, std::string> opcodes;  // by opcode_id
  };
  struct Object;

 private:
  struct Entry {
    bool of_values;  // its addresses come from mem_value_trace, as it has no mem_addr_trace
    bool is_described, uses_tma;
    std::unique_ptr<sass::WarpRecords> records = nullptr;  // absent if it is not wanted
  };

  const char* read_line(std::string_view text);
  const char* read_access(Object& object);
  Entry& entry_of(const Object& object);

  sass::Wants wants_;
  uint64_t line_number_ = 0, last_trace_index_ = 0;
  std::optional<Metadata> metadata_;
  bool uses_tma_ = false;
  std::deque<Entry> entries_;
  std::map<std::pair<uint64_t, uint64_t>, Entry*> open_;  // by context and id
};

}  // namespace numaloc::cutracer
