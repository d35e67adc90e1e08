#include "readers/nvbit/reader.hpp"

#include <algorithm>
#include <utility>

#include "readers/text.hpp"

namespace numaloc::nvbit {
namespace {

// More processes than ever share a log; it only keeps a search short on odd input.
constexpr size_t kMaxNamesakes = 4096;

// A log that was pasted from a page or a document has no-break spaces and long dashes.
std::string with_plain_punctuation(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    if (take(text, "\u00a0")) {
      plain += ' ';
    } else if (take(text, "\u2013") || take(text, "\u2014")) {
      plain += '-';
    } else {
      plain += text[0];
      text.remove_prefix(1);
    }
  }
  return plain;
}

}  // namespace

void Reader::feed(std::string_view text) {
  std::string plain;
  if (text.find("\u00a0") != text.npos || text.find("\u2013") != text.npos ||
      text.find("\u2014") != text.npos) {
    text = plain = with_plain_punctuation(text);
  }
  for (std::string_view each; take_line(text, each);) {
    ++line_number_;
    Line line = parse_line(each);
    if (const char* fault = read(line)) damage.note(line_number_, fault);
  }
  Line last = parse_line(text);
  if (last.kind == Line::kOther) return;
  // A number that was cut would still parse, so only a whole address can end a line here.
  if (!ends_whole(text) || read(last)) damage.note(++line_number_, "it is cut short");
}

std::vector<sass::ParsedDispatch> Reader::finish() {
  const uint64_t excess = launch_id_excess_.value_or(first_launch_id_ == 1);
  std::vector<sass::ParsedDispatch> dispatches;
  for (Entry& entry : entries_) {
    if (!entry.claimed) {
      entry.header.id -= std::min(excess, entry.header.id);
      if (!wants_(entry.header.id, entry.header.kernel)) continue;
      entry.records = std::make_unique<sass::WarpRecords>();
      entry.records->builder.header = entry.header;
    }
    if (!entry.records) continue;
    sass::Counts& caveats = entry.records->builder.caveats;
    sass::count(caveats, "launches have no LAUNCH line, so their names and grids are unknown",
                !entry.announced && !entry.header.grid);
    sass::count(caveats,
                "launches have records with no grid_launch_id, which are taken to belong to the "
                "latest launch, though a record may come late",
                entry.lacks_ids && (launches_have_ids_ || !entry.announced));
    sass::count(caveats, "launches have records with no warp, so a thread block runs as one warp",
                entry.lacks_warps);
    sass::count(caveats,
                "launches are announced twice before their records come, so several processes seem "
                "to share the log and their records are merged; label each rank's lines, as "
                "`srun --label` does",
                entry.claimed && entry.namesake && !entry.namesake->claimed);
    dispatches.push_back(std::move(*std::exchange(entry.records, {})).finish());
  }
  return dispatches;
}

const char* Reader::read(Line& line) {
  if (line.kind == Line::kOther) return nullptr;
  return line.kind == Line::kLaunch ? read_launch(line) : read_record(line);
}

const char* Reader::read_launch(Line& line) {
  Process& process = process_of(line);
  const uint64_t next_id = process.current_id ? *process.current_id + 1 : 0;
  // Even a damaged line ends the launch before it, where records carry no id.
  process.current_id = line.fault ? next_id : line.id.value_or(next_id);
  if (line.fault) return line.fault;

  launches_have_ids_ |= line.id.has_value();
  const uint64_t id = line.header.id = latest_launch_id_ = *process.current_id;
  if (!first_launch_id_) first_launch_id_ = id;
  Entry& entry = add_entry(line);
  entry.announced = true;
  const Key key = {line.context, id};
  if (const auto found = process.by_launch_id.find(key); found != process.by_launch_id.end()) {
    // Another run, appended to the same file.
    entry.namesake = found->second;
    process.by_launch_id.clear();
    process.by_record_id.clear();
  }
  process.by_launch_id[key] = &entry;
  unclaimed_.emplace(id, &entry);
  return nullptr;
}

const char* Reader::read_record(Line& line) {
  if (line.fault) return line.fault;
  Entry& entry = entry_of(line);
  if (!entry.records) return nullptr;
  entry.lacks_ids |= !line.id;
  entry.lacks_warps |= !line.has_warp;
  sass::Lanes lanes;
  if (const char* fault = parse_lanes(line, lanes)) return fault;
  return entry.records->add(line.record, lanes);
}

Reader::Entry& Reader::add_entry(Line& line) {
  sass::check_dispatch_count(entries_.size() + 1);
  return entries_.emplace_back(Entry{std::move(line.header), line.process, line.context});
}

// A launcher labels every line. So a new label among bare records is the application's own text.
Reader::Process& Reader::process_of(const Line& line) {
  if (const auto known = processes_.find(line.process); known != processes_.end()) {
    return known->second;
  }
  const auto bare = processes_.find("");
  const bool is_stray = bare != processes_.end() && !bare->second.by_record_id.empty();
  return is_stray ? bare->second : processes_[line.process];
}

uint64_t Reader::assume_id(Process& process, const Line& record) {
  launch_id_excess_ = 0;
  if (!process.by_launch_id.empty()) return *process.current_id;
  if (first_launch_id_) return process.current_id.emplace(latest_launch_id_);
  // With no LAUNCH lines, only a change of name shows a new launch.
  if (!process.current_id) {
    process.current_id = 0;
  } else if (record.has_name && record.header.kernel != process.current_name) {
    ++*process.current_id;
  }
  if (record.has_name) process.current_name = record.header.kernel;
  return *process.current_id;
}

Reader::Entry& Reader::entry_of(Line& record) {
  Process& process = process_of(record);
  const uint64_t id = record.id ? *record.id : assume_id(process, record);
  Entry*& entry = process.by_record_id[{record.context, id}];
  if (entry) return *entry;

  if (!launch_id_excess_ && first_launch_id_) {
    // A launch is announced before its records come, so in NVBit 1.5 their id is always the lower.
    const bool counts_from_one = id > latest_launch_id_
                                     ? first_launch_id_ == 1
                                     : id < latest_launch_id_ && first_launch_id_ > 0;
    launch_id_excess_ = counts_from_one;
  }
  entry = claim_announced(record, id + launch_id_excess_.value_or(0));
  if (!entry) entry = &add_entry(record);
  entry->claimed = true;
  entry->header.id = id;
  if (wants_(id, entry->header.kernel)) {
    entry->records = std::make_unique<sass::WarpRecords>();
    entry->records->builder.header = entry->header;
  }
  return *entry;
}

// The latest that fits. An edited tool may give the rank or the context on one kind of line only.
Reader::Entry* Reader::claim_announced(const Line& record, uint64_t id) {
  auto [first, at] = unclaimed_.equal_range(id);
  for (size_t tried = 0; at != first && tried < kMaxNamesakes; ++tried) {
    Entry* entry = (--at)->second;
    if ((entry->context == record.context || entry->context == 0 || record.context == 0) &&
        (entry->process.starts_with(record.process) ||
         record.process.starts_with(entry->process))) {
      unclaimed_.erase(at);
      return entry;
    }
  }
  return nullptr;
}

}  // namespace numaloc::nvbit
