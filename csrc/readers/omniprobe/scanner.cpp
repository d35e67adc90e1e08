#include "readers/omniprobe/scanner.hpp"

#include "readers/limits.hpp"
#include "readers/omniprobe/csv_row.hpp"
#include "readers/omniprobe/exact_layout.hpp"
#include "readers/omniprobe/json_object.hpp"
#include "readers/text.hpp"

namespace numaloc::omniprobe {
namespace {

constexpr ptrdiff_t kCacheLineBytes = 64;

bool may_start_record(std::string_view text) {
  return text[0] == '{' || (text[0] == 'A' && text.starts_with(kRowStart));
}

size_t distance_to_candidate(std::string_view text) {
  size_t at = 0;
  while (at < text.size() && !may_start_record(text.substr(at))) ++at;
  return at;
}

// Whether a line of noise is the end of a record that has lost its start.
bool is_remnant(std::string_view line) {
  while (!line.empty() && is_space(line.back())) line.remove_suffix(1);
  if (line.find("\"op_type\"") != line.npos) return true;
  if (line.size() >= kHexItemBytes &&
      line.substr(line.size() - kHexItemBytes).starts_with(",0x0")) {
    return true;
  }
  constexpr size_t kAddressDigits = 12;
  if (!line.ends_with("]}") || line.size() < kAddressDigits + 2) return false;
  return std::ranges::all_of(line.substr(line.size() - kAddressDigits - 2, kAddressDigits),
                             is_digit);
}

class Scanner {
 public:
  Scanner(std::string_view text, const ScanOptions& options)
      : text_(text), options_(options), lists_(address_lists(options.path)) {}

  Log run() && {
    const bool general_only = options_.path == ScanPath::kGeneral;
    while (!text_.empty() && !log_.refusal) {
      prefetch(text_.data());
      if (text_[0] == '\n') {
        text_.remove_prefix(1);
        ++log_.lines;
      } else if (text_[0] == '{') {
        if (general_only || !take_exact_object()) take_object();
      } else if (text_.starts_with(kRowStart)) {
        take_row(general_only ? nullptr : &lists_);
      } else {
        pass_noise(0);
      }
    }
    return std::move(log_);
  }

 private:
  uint64_t line() const { return log_.lines + 1; }
  void move_to(const char* at) { text_.remove_prefix(static_cast<size_t>(at - text_.data())); }

  const char* prefetch_goal(const char* reached) const {
    return reached + std::min<size_t>(text_.data() + text_.size() - reached, kPrefetchBytes);
  }

  void prefetch(const char* reached) {
    const char* const goal = prefetch_goal(reached);
    const char* at = prefetched_;
    for (; goal - at >= kCacheLineBytes; at += kCacheLineBytes) __builtin_prefetch(at, 0, 2);
    prefetched_ = at;
    // A line that is left out costs as much as a tenth of the scan.
    __builtin_prefetch(at, 0, 2);
    __builtin_prefetch(goal, 0, 2);
  }

  bool take_exact_object() {
    const char* const end = text_.data() + text_.size();
    const char* at = exact_.read_fields(text_.data(), end, record_);
    if (!at) return false;
    if (options_.wants && *at != '}' && !recording()) {
      move_to(at);
      pass_addresses();
      ++log_.json_records;
      return true;
    }
    prefetch(at);
    at = exact_.read_addresses(at, end, record_);
    if (!at) return false;
    move_to(at);
    if (record_.num_lanes >= kMaxLanes / 2) prefetched_ = prefetch_goal(at);  // the list saw to it
    accept_object();
    return true;
  }

  void take_object() {
    std::string_view rest = text_;
    const Outcome outcome = read_json_object(rest, record_, name_);
    if (outcome.kind != Outcome::kRecord && outcome.kind != Outcome::kOtherMessage) {
      // The row of this line would be counted as a second damaged record.
      const bool follows_row = !log_.halves.empty() && log_.halves.back().is_row &&
                               log_.halves.back().line + 1 == line();
      if (outcome.kind == Outcome::kDamaged && follows_row) log_.halves.pop_back();
      return reject(outcome);
    }
    if (outcome.kind == Outcome::kRecord) accept_object();
    log_.lines += static_cast<uint64_t>(std::count(text_.data(), rest.data(), '\n'));
    text_ = rest;
  }

  void accept_object() {
    ++log_.json_records;
    const bool row_was_damaged = std::exchange(row_damaged_, false);
    remnant_expected_ = false;
    if (record_.num_lanes == 0 || record_.operation == 0) {
      if (!log_.join(record_, false, line(), name_)) {
        // Only a line without addresses follows its row, which has then been counted.
        if (row_was_damaged && record_.num_lanes == 0) log_.halves.pop_back();
        return;
      }
    }
    keep();
  }

  void take_row(const AddressLists* lists) {
    std::string_view rest = text_;
    Outcome outcome = read_row_fields(rest, record_);
    log_.rows += outcome.kind != Outcome::kNoise;
    const bool unwanted = outcome.kind == Outcome::kRecord && options_.wants && !recording();
    if (outcome.kind == Outcome::kRecord && !unwanted) {
      outcome = read_row_addresses(rest, record_, lists);
    }
    row_damaged_ = outcome.kind == Outcome::kDamaged;
    if (outcome.kind != Outcome::kRecord) return reject(outcome);
    remnant_expected_ = false;
    text_ = rest;
    if (unwanted) pass_addresses();
    recording();  // lists the dispatch, in case this row's line is in another piece
    if (log_.join(record_, true, line(), name_)) keep();
  }

  void keep() {
    if (Recording* into = recording()) add_record(record_, *into, recorder_);
  }

  // That of the current record's dispatch.
  Recording* recording() {
    const std::string_view name = record_.kernel;
    const bool same_place = name.data() == key_name_.data() && name.size() == key_name_.size();
    if (!recording_ || key_.first != record_.dispatch_id || (!same_place && key_.second != name)) {
      key_.first = record_.dispatch_id;
      key_.second = record_.kernel;
      const bool wanted = !options_.wants || log_.dispatches.contains(key_) || options_.wants(key_);
      recording_ = log_.recording_of(key_, wanted, line());
    }
    key_name_ = name.data() == name_.data() ? std::string_view(key_.second) : name;
    return *recording_;
  }

  // Stops at a brace too, since a torn record can be followed by another on the same line.
  void pass_addresses() {
    const std::string_view nearby = text_.substr(0, 2 * kMaxLanes * kHexItemBytes);
    const std::string_view rest_of_line = nearby.substr(0, nearby.find('\n'));
    text_.remove_prefix(std::min(rest_of_line.find('{'), rest_of_line.size()));
  }

  // Resumes just inside the rejected text, where a whole record may start.
  void reject(const Outcome& outcome) {
    if (outcome.kind == Outcome::kPastLimit) return log_.refuse(line(), outcome.reason);
    if (outcome.kind == Outcome::kDamaged) {
      log_.damage.note(line(), outcome.reason);
      remnant_expected_ = true;
    }
    pass_noise(1, outcome.kind == Outcome::kDamaged || text_[0] != '{');
  }

  // `may_be_remnant` is false for the line on which some other JSON object opens.
  void pass_noise(size_t known_bytes, bool may_be_remnant = true) {
    std::string_view noise =
        text_.substr(0, known_bytes + distance_to_candidate(text_.substr(known_bytes)));
    text_.remove_prefix(noise.size());
    for (bool more = true; more; may_be_remnant = true) {
      std::string_view noise_line = noise;
      more = take_line(noise, noise_line);
      if (may_be_remnant && is_remnant(noise_line) && !std::exchange(remnant_expected_, false)) {
        log_.damage.note(line(), "its start is missing");
        row_damaged_ = noise_line.find('}') == noise_line.npos;
      }
      log_.lines += more;
    }
  }

  std::string_view text_;
  const char* prefetched_ = text_.data();
  const ScanOptions& options_;
  const AddressLists& lists_;
  ExactLayout exact_{lists_};
  Recorder recorder_{true};
  Log log_;
  Record record_;
  std::string name_;
  DispatchKey key_;
  std::string_view key_name_;  // a view of its name that stays valid, to spare comparisons
  std::optional<Recording*> recording_;  // that of key_
  // One damaged record is counted once, however many pieces it left.
  bool remnant_expected_ = false, row_damaged_ = false;
};

bool starts_whole_record(std::string_view text) {
  Record row, line;
  std::string name;
  if (text[0] == '{') {
    return read_json_object(text, line, name).kind == Outcome::kRecord && line.num_lanes > 0;
  }
  if (read_row_fields(text, row).kind != Outcome::kRecord ||
      read_row_addresses(text, row, nullptr).kind != Outcome::kRecord) {
    return false;
  }
  skip_spaces(text);
  return text.starts_with('{') && read_json_object(text, line, name).kind == Outcome::kRecord &&
         line.num_lanes == 0 && are_halves(row, line);
}

}  // namespace

Log scan(std::string_view text, const ScanOptions& options) { return Scanner(text, options).run(); }

std::optional<size_t> find_cut(std::string_view text) {
  for (size_t at = 0; at < std::min(text.size(), kMaxRecordBytes); ++at) {
    if (may_start_record(text.substr(at)) && starts_whole_record(text.substr(at))) return at;
  }
  return std::nullopt;
}

}  // namespace numaloc::omniprobe
