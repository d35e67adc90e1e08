#pragma once

#include <deque>
#include <memory>

#include "readers/damage.hpp"
#include "readers/nvbit/line.hpp"

namespace numaloc::nvbit {

// Reads the standard output of NVBit's mem_trace, of any version and from any number of processes.
class Reader {
 public:
  explicit Reader(sass::Wants wants) : wants_(std::move(wants)) {}

  // Takes whole lines; only the last call's text may end without a newline.
  void feed(std::string_view text);
  // The wanted dispatches, with or without records. Ids are those that the records carry.
  std::vector<sass::ParsedDispatch> finish();

  DamageTally damage;

 private:
  struct Entry {
    sass::Header header;
    std::string process;
    uint64_t context = 0;
    bool announced = false;  // by a LAUNCH line, whose id the header has until a record claims it
    bool claimed = false;
    bool lacks_ids = false, lacks_warps = false;
    const Entry* namesake = nullptr;  // announced before it, by the same process and under its id
    std::unique_ptr<sass::WarpRecords> records = nullptr;  // absent if it is not wanted
  };
  using Key = std::pair<uint64_t, uint64_t>;  // context and id
  struct Process {
    std::map<Key, Entry*> by_launch_id, by_record_id;
    std::optional<uint64_t> current_id;  // which records with no id of their own belong to
    std::string current_name;
  };

  const char* read(Line& line);
  const char* read_launch(Line& line);
  const char* read_record(Line& line);
  Entry& add_entry(Line& line);
  Process& process_of(const Line& line);
  uint64_t assume_id(Process& process, const Line& record);
  Entry& entry_of(Line& record);
  Entry* claim_announced(const Line& record, uint64_t id);

  sass::Wants wants_;
  uint64_t line_number_ = 0;
  std::deque<Entry> entries_;
  std::map<std::string, Process> processes_;
  std::multimap<uint64_t, Entry*> unclaimed_;  // by the id on their LAUNCH lines
  bool launches_have_ids_ = false;
  std::optional<uint64_t> first_launch_id_;
  uint64_t latest_launch_id_ = 0;
  std::optional<uint64_t> launch_id_excess_;  // 1 in NVBit 1.5, which prints the id after adding 1
};

}  // namespace numaloc::nvbit
