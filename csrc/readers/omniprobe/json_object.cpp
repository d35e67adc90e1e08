#include "readers/omniprobe/json_object.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "readers/json_text.hpp"
#include "readers/limits.hpp"
#include "readers/text.hpp"

namespace numaloc::omniprobe {
namespace {

// clang-format off
enum Key {
  kKernel, kDispatch, kExec, kTimestamp, kLine, kColumn, kX, kY, kZ, kWave, kXcc, kSe, kCu,
  kActiveLanes, kUserType, kOperation, kAddresses, kUnknown,
};
constexpr std::array<std::string_view, kUnknown> kKeyNames = {
  "kernel_name", "dispatch_id", "exec", "timestamp", "dwarf_line", "dwarf_column", "block_idx_x",
  "block_idx_y", "block_idx_z", "wave_num", "xcc_id", "se_id", "cu_id", "active_lane_count",
  "user_type", "op_type", "addresses",
};
// clang-format on

constexpr uint32_t bit(Key key) { return 1u << key; }
// An application's own JSON may well use these.
constexpr uint32_t kCommonKeys = bit(kKernel) | bit(kDispatch) | bit(kTimestamp);
constexpr uint32_t kWorkgroupKeys = bit(kX) | bit(kY) | bit(kZ);
// Two records spliced by a torn write list no more than this.
constexpr uint64_t kMaxListedLanes = 2 * kMaxLanes;

constexpr Outcome kPastLaneLimit = {Outcome::kPastLimit, "a record has over 64 lanes"};

class ObjectReader {
 public:
  ObjectReader(std::string_view text, Record& record, std::string& name_storage)
      : text_(text.substr(0, kMaxRecordBytes)),
        clipped_(text.size() > kMaxRecordBytes),
        record_(record),
        name_storage_(name_storage) {}

  Outcome read() {
    const std::string_view whole = text_;
    record_.kernel = {};
    if (read_members()) return std::popcount(seen_ & ~kCommonKeys) >= 2 ? check() : kNoise;
    if (std::popcount(seen_) < 2 && !opens_like_a_record(whole)) return kNoise;
    if (too_deep_) return {Outcome::kPastLimit, "a record nests values over 16 deep"};
    if (listed_lanes_ > kMaxListedLanes) return kPastLaneLimit;
    if (clipped_ && text_.empty()) return {Outcome::kPastLimit, "a record is over 1 MB long"};
    skip_spaces(text_);
    const bool cut = text_.empty() || text_.starts_with('{');
    return {Outcome::kDamaged, cut ? "it is cut short" : "it is cut short or garbled"};
  }

  const char* position() const { return text_.data(); }

 private:
  static constexpr Outcome kNoise = {Outcome::kNoise};

  // True also where the text breaks off inside the first key.
  static bool opens_like_a_record(std::string_view text) {
    for (const std::string_view opening : {R"({"kernel_name": ")", R"({"exec": )"}) {
      const auto [at, matched] = std::ranges::mismatch(text, opening);
      const bool breaks_off = at == text.end() || *at == '\n' || *at == '\r' || *at == '{';
      if (matched == opening.end() || (breaks_off && at - text.begin() >= 2)) return true;
    }
    return false;
  }

  bool read_members() {
    text_.remove_prefix(1);
    do {
      std::string_view name;
      if (!take_string(text_, name) || !take_symbol(text_, ':')) return false;
      skip_spaces(text_);
      const auto key = static_cast<Key>(std::ranges::find(kKeyNames, name) - kKeyNames.begin());
      if (key == kUnknown || text_.starts_with("null")) {
        if (!skip()) return false;
        continue;
      }
      if (seen_ & bit(key)) return false;
      seen_ |= bit(key);
      if (!read_value(key)) return false;
    } while (take_symbol(text_, ','));
    return take_symbol(text_, '}');
  }

  bool skip() {
    const Skipped skipped = skip_value(text_, kMaxNesting - 1);
    too_deep_ = skipped == Skipped::kTooDeep;
    return skipped == Skipped::kDone;
  }

  bool read_value(Key key) {
    if (key == kKernel) return read_name();
    if (key == kOperation) return take_string(text_, operation_);
    if (key == kAddresses) return read_addresses();
    const std::string_view before = text_;
    if (take_whole_number(text_, numbers_[key])) return true;
    // Tools that hold numbers as doubles or signed integers mangle these two, which we can spare.
    numbers_[key] = 0;
    text_ = before;
    return (key == kExec || key == kTimestamp) && !text_.starts_with('{') && skip();
  }

  static bool is_after_value(std::string_view text) {
    return take_symbol(text, '}') || (take_symbol(text, ',') && take_symbol(text, '"'));
  }

  bool read_name() {
    if (!text_.starts_with('"')) return false;
    const std::string_view raw = text_.substr(1);
    if (std::string_view contents; take_string(text_, contents) && is_after_value(text_) &&
                                   unescape(contents, name_storage_)) {
      record_.kernel = name_storage_;
      return true;
    }
    // Omniprobe does not escape the name, so quotes and backslashes in it stand for themselves.
    for (size_t at = 0; at < raw.size(); ++at) {
      text_ = raw.substr(at);
      if (raw[at] == '\n' || text_.starts_with("{\"")) return false;
      if (take(text_, "\"") && is_after_value(text_)) {
        record_.kernel = raw.substr(0, at);
        return true;
      }
    }
    text_ = raw.substr(raw.size());
    return false;
  }

  bool read_addresses() {
    if (!take_symbol(text_, '[')) return false;
    if (take_symbol(text_, ']')) return true;
    do {
      skip_spaces(text_);
      if (text_.starts_with('[')) {
        skip();  // only to learn whether it nests too deep
        return false;
      }
      Address address = 0;
      if (!take_whole_number(text_, address) || ++listed_lanes_ > kMaxListedLanes) return false;
      if (listed_lanes_ <= kMaxLanes) record_.lanes[listed_lanes_ - 1] = address;
    } while (take_symbol(text_, ','));
    return take_symbol(text_, ']');
  }

  Outcome check() {
    const auto damaged = [](std::string_view reason) { return Outcome{Outcome::kDamaged, reason}; };
    const bool lists_lanes = seen_ & bit(kAddresses);
    if (numbers_[kUserType] != 0 && !lists_lanes) return {Outcome::kOtherMessage};
    if ((seen_ & kWorkgroupKeys) != kWorkgroupKeys) {
      return damaged("it lacks block_idx_x, block_idx_y or block_idx_z");
    }
    for (int key = kLine; key <= kActiveLanes; ++key) {
      const uint64_t most = key <= kColumn ? UINT32_MAX : kMaxWorkgroupIndex;
      if (numbers_[key] > most) return damaged("a number in it is out of range");
    }
    if (numbers_[kWave] >= kMaxWaves) return damaged("its wave_num is over 127");
    const uint64_t active_lanes = seen_ & bit(kActiveLanes) ? numbers_[kActiveLanes]
                                  : numbers_[kExec] != 0    ? std::popcount(numbers_[kExec])
                                                            : listed_lanes_;
    if (lists_lanes && listed_lanes_ != active_lanes) {
      return damaged("its addresses do not match its active lanes in number");
    }
    if (listed_lanes_ > kMaxLanes) return kPastLaneLimit;
    if (lists_lanes && listed_lanes_ == 0) return {Outcome::kOtherMessage};
    const uint32_t operation = operation_ == "read"        ? 1
                               : operation_ == "write"     ? 2
                               : operation_ == "readwrite" ? 3
                                                           : 0;
    if (operation == 0 && seen_ & bit(kOperation)) {
      return damaged("its op_type is not read, write or readwrite");
    }
    const auto small = [&](Key key) { return static_cast<uint32_t>(numbers_[key]); };
    static_cast<Fields&>(record_) = {.dispatch_id = numbers_[kDispatch],
                                     .exec = numbers_[kExec],
                                     .timestamp = numbers_[kTimestamp],
                                     .line = small(kLine),
                                     .column = small(kColumn),
                                     .workgroup = {small(kX), small(kY), small(kZ)},
                                     .wave = small(kWave),
                                     .xcc = small(kXcc),
                                     .se = small(kSe),
                                     .cu = small(kCu),
                                     .active_lanes = small(kActiveLanes),
                                     .operation = operation,
                                     .num_lanes = static_cast<uint32_t>(listed_lanes_),
                                     .has_dispatch = (seen_ & bit(kDispatch)) != 0};
    return {Outcome::kRecord};
  }

  std::string_view text_;
  bool clipped_;
  Record& record_;
  std::string& name_storage_;
  uint32_t seen_ = 0;
  std::array<uint64_t, kUnknown> numbers_ = {};
  std::string_view operation_;
  uint64_t listed_lanes_ = 0;
  bool too_deep_ = false;
};

}  // namespace

Outcome read_json_object(std::string_view& text, Record& record, std::string& name_storage) {
  ObjectReader reader(text, record, name_storage);
  const Outcome outcome = reader.read();
  if (outcome.kind == Outcome::kRecord || outcome.kind == Outcome::kOtherMessage) {
    text.remove_prefix(static_cast<size_t>(reader.position() - text.data()));
  }
  return outcome;
}

}  // namespace numaloc::omniprobe
