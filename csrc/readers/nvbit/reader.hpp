#pragma once

#include <deque>
#include <memory>

#include "readers/damage.hpp"
#include "readers/nvbit/record.hpp"

namespace numaloc::nvbit {

// Reads the standard output of NVBit's mem_trace, in the form up to 1.4 or the one since 1.5.
class Reader {
 public:
  explicit Reader(sass::Wants wants) : wants_(std::move(wants)) {}

  // Takes whole lines; only the last call's text may end without a newline.
  void feed(std::string_view text);
  // The wanted launches, with or without records. Ids are those that the records carry.
  std::vector<sass::ParsedDispatch> finish();

  DamageTally damage;

 private:
  struct Warp {
    uint32_t stream;
    bool loads_in_flight = false;
    bool awaits_copy_source = false;
  };
  struct Accesses {
    sass::DispatchBuilder builder;
    Interner<std::array<uint32_t, 4>> blocks, slots;
    std::vector<uint32_t> warps_in_block;
    std::vector<Warp> warps;
  };
  struct Entry {
    sass::Header header;
    bool announced = false;  // by a LAUNCH line, whose id the header has until a record claims it
    bool claimed = false;
    std::unique_ptr<Accesses> accesses = nullptr;  // absent if it is not wanted
  };
  using Key = std::pair<uint64_t, uint64_t>;  // context and id

  const char* read_line(std::string_view text);
  const char* read_launch(std::string_view text);
  const char* read_record(std::string_view text);
  Entry& add_entry();
  Entry& entry_of(const DispatchKey& launch);
  const sass::Opcode& classify(std::string_view name);
  static Warp& warp_of(Accesses& accesses, const Record& record);
  static void add(Accesses& accesses, const Record& record, const sass::Opcode& opcode,
                  Lanes& lanes);

  sass::Wants wants_;
  uint64_t line_number_ = 0;
  std::deque<Entry> entries_;
  std::map<Key, Entry*> by_launch_id_, by_record_id_;
  uint64_t unnumbered_launches_ = 0;
  std::optional<uint64_t> first_launch_id_;
  uint64_t latest_launch_id_ = 0;
  std::optional<uint64_t> launch_id_excess_;  // 1 in NVBit 1.5, which prints the id after adding 1
  std::map<std::string, sass::Opcode, std::less<>> opcodes_;
};

}  // namespace numaloc::nvbit
