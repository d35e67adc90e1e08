#include "readers/nvbit/line.hpp"

#include <cstring>
#include <utility>

#include "readers/nvbit/labels.hpp"
#include "readers/nvbit/process_label.hpp"

namespace numaloc::nvbit {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view kMark = "MEMTRACE";

using enum Field;

// An address of 16 digits, with another after it.
bool is_padded(const char* at) {
  return std::memcmp(at, "0x0000", 6) == 0 && std::memcmp(at + kPaddedBytes, " 0x", 3) == 0;
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : whole_(text), text_(text) {}

  Line scan() && {
    while (skip_to_word()) {
      const char* start = text_.data();
      const bool is_item = text_.starts_with("Thread") && text_.size() > 6 && is_digit(text_[6]);
      if (is_item || text_.starts_with("0x") || text_.starts_with("(nil)")) {
        read_list(false);
      } else if (!read_field()) {
        read_word();
        continue;
      }
      if (!fields_start_ && !(is_item || *start == '0' || was_rank_)) fields_start_ = start;
      follows_word_ = false;
    }
    judge();
    return std::move(line_);
  }

 private:
  bool skip_to_word() {
    for (; !text_.empty(); text_.remove_prefix(1)) {
      if (is_in_word(text_[0]) || (text_[0] == '(' && text_.starts_with("(nil)"))) return true;
      follows_word_ &= text_[0] == ' ';
    }
    return false;
  }

  bool read_field() {
    const std::string_view start = text_;
    for (const Label& label : labels_from(start[0])) {
      if (label.must_open_field && follows_word_ && fields_start_) continue;
      if (take_label(text_, label.text) && read_value(label.field)) {
        was_rank_ = label.field == kRank;
        return true;
      }
      text_ = start;
    }
    return false;
  }

  // False if what follows is not such a value, so that the label was an ordinary word.
  bool read_value(Field field) {
    sass::WarpRecord& record = line_.record;
    uint64_t number = 0;
    switch (field) {
      case kContext:
        if (!take_value(text_, line_.context)) return false;
        is_verbose_ = text_.starts_with(',');
        return true;
      case kId:
        bad_id_ |= !take_value(text_, line_.id.emplace());
        return true;
      case kOtherId:
        return take_value(text_, number) && (other_id_ = number, true);
      case kBlock:
        skip_any(text_, "([");
        if (Grid block;
            sass::take_triple(text_, block) && (text_.empty() || !is_in_word(text_[0]))) {
          if (blocks_++ == 0) record.block = block;
          return true;
        }
        return false;
      case kWarp:
        return line_.has_warp || (line_.has_warp = take_value(text_, record.warp));
      case kPc:
        // Any number that tells instructions apart will do.
        if (std::string_view hex = text_;
            take_value(text_, number) || take_integer(hex, number, 16)) {
          record.pc = static_cast<uint32_t>(number);
        }
        return true;
      case kMask:
        return read_mask();
      case kWidth:
        return take_value(text_, record.width_bytes);
      case kAddresses:
      case kValues:
        skip_any(text_, "([");
        if (text_.empty() || !is_digit(text_[0])) return false;
        field == kAddresses ? read_list(true) : void(take_list());
        return true;
      case kOldName:
        if (line_.has_name || !(text_.starts_with("_Z") || mentions_grid())) return false;
        [[fallthrough]];
      case kName:
        line_.header.kernel = take_name(text_);
        return line_.has_name = true;
      case kGrid:
      case kBlockSize:
        skip_any(text_, "([");
        if (text_.empty() || !is_digit(text_[0])) return false;
        bad_size_ |=
            !(field == kGrid ? line_.header.take_grid(text_) : line_.header.take_block(text_));
        return true;
      case kRegisters:
        return take_value(text_, line_.header.registers);
      case kSharedBytes:
        return take_value(text_, line_.header.shared_bytes);
      case kRank:
        return take_value(text_, number) && ((ranks_ += std::to_string(number)) += '\n', true);
      case kIgnored:
        return take_value(text_, number);
    }
    return false;
  }

  bool mentions_grid() {
    if (!mentions_grid_) mentions_grid_ = whole_.find(" - grid size ") != npos;
    return *mentions_grid_;
  }

  // "%d" prints a full mask as -1. One that could be in either base, such as 11, is not used.
  bool read_mask() {
    const bool negative = take(text_, "-");
    std::string_view word = take_whole_word(text_);
    const bool is_hex =
        take(word, "0x") || word.starts_with('0') || !std::ranges::all_of(word, is_digit);
    if (!is_hex && !negative && word.size() > 1 && word.size() <= 8) return true;
    uint32_t mask;
    if (word.size() > 10 || !take_integer(word, mask, is_hex ? 16 : 10) || !word.empty())
      return false;
    line_.record.mask &= negative ? -mask : mask;
    return true;
  }

  // Takes words of one kind, and returns them with their number.
  std::pair<std::string_view, size_t> take_list() {
    const std::string_view start = text_;
    const bool of_threads = start[0] == 'T',
               is_decimal = is_digit(start[0]) && !start.starts_with("0x");
    size_t count = 0, size = 0;
    // Most bytes are addresses of the tool's own width, which need not be looked into here.
    constexpr size_t kStep = kPaddedBytes + 1;
    while (count * kStep + kStep + 1 < start.size() && is_padded(&start[count * kStep])) ++count;
    text_.remove_prefix(count * kStep);
    while (!text_.empty()) {
      if (of_threads) {
        if (!text_.starts_with("Thread")) break;
        text_.remove_prefix(std::min(text_.find(' '), text_.size()));
      } else if (!take(text_, "(nil)")) {
        if (is_decimal ? !is_digit(text_[0]) : !text_.starts_with("0x")) break;
        take_whole_word(text_);
      }
      ++count;
      size = start.size() - text_.size();
      while (!text_.empty() && (is_space(text_[0]) || text_[0] == ',')) text_.remove_prefix(1);
    }
    return {start.substr(0, size), count};
  }

  // A list with a label beats one without, and else the longer wins: a lone number is a field.
  void read_list(bool labelled) {
    const bool may_be_a_field = follows_word_;
    const auto [list, count] = take_list();
    if (count == 1 && !labelled && may_be_a_field) return;
    const std::pair rank = {count > 1 && labelled, count};
    is_ambiguous_ = rank == list_rank_ ? count > 1 : is_ambiguous_ && rank < list_rank_;
    if (rank <= list_rank_) return;
    list_rank_ = rank;
    line_.addresses = list;
  }

  void read_word() {
    const std::string_view start = text_, word = take_whole_word(text_);
    // The application may have left its own line unfinished.
    for (const std::string_view opening : {kMark, {"CTX"}, {"CTA"}, {"Kernel"}}) {
      if (word.size() > opening.size() && word.ends_with(opening) &&
          (opening == kMark || !fields_start_)) {
        text_ = start.substr(word.size() - opening.size());
        return;
      }
    }
    follows_word_ = is_letter(word[0]);
    if (word == kMark) return read_mark(start);
    ++other_words_;
    says_launch_ |= word == "LAUNCH";
    if (!sass::is_opcode(word)) return;
    // READ and LD may stand beside the opcode, which is then the longer or the known one.
    const bool accesses = sass::accesses_memory(word);
    const std::pair rank = {accesses, accesses ? word.size() : fields_start_ != nullptr};
    if (rank <= opcode_rank_) return;
    opcode_rank_ = rank;
    line_.record.opcode = word;
  }

  // What came before the mark was the application's, unless it was a field of this line.
  void read_mark(std::string_view mark) {
    const std::string_view before = whole_.substr(0, whole_.size() - mark.size());
    if (before.empty()) {
      fields_start_ = mark.data();
    } else if (!is_marked_ && !before.ends_with(" - ") && list_rank_.second < 2) {
      Scanner fresh(whole_);
      fresh.text_ = text_;
      fresh.ranks_ = std::move(ranks_);
      fresh.fields_start_ = fields_start_ ? fields_start_ : mark.data();
      *this = std::move(fresh);
    }
    is_marked_ = true;
  }

  void judge() {
    const size_t listed = list_rank_.second;
    const bool accesses = opcode_rank_.first,
               has_launch = line_.id || line_.header.grid || bad_size_;
    const bool has_fields = is_marked_ || listed > 1 || accesses;
    if (listed < 2 && !accesses &&
        (says_launch_ ? has_launch || line_.context
                      : line_.has_name && blocks_ == 0 && (line_.header.grid || bad_size_))) {
      line_.kind = Line::kLaunch;
      if (!has_launch || bad_id_ || bad_size_) line_.fault = "its launch cannot be read";
    } else if (((blocks_ > 0 || line_.id) && has_fields) ||
               (accesses && listed >= sass::kWarpLanes) ||
               (blocks_ > 0 && line_.has_warp && whole_.find(" - ") != npos) ||
               (is_marked_ && line_.context && !is_verbose_ && other_words_ < 2)) {
      line_.kind = Line::kRecord;
      line_.fault = fault_of_record();
    } else {
      return;
    }
    if (!line_.id) line_.id = other_id_;
    if (fields_start_ && fields_start_ != whole_.data())
      line_.process = process_label({whole_.data(), fields_start_});
    if (!ranks_.empty()) line_.process += ranks_;
  }

  const char* fault_of_record() const {
    if (blocks_ > 1) return "it does not have 32 addresses before the next record begins";
    if (blocks_ == 0 || bad_id_ || (!line_.has_warp && line_.addresses.empty())) {
      return "its launch, thread block or warp cannot be read";
    }
    if (line_.record.opcode.empty() || line_.addresses.empty()) {
      return "it has no opcode or no addresses";
    }
    return is_ambiguous_ ? "it has two lists of numbers, and neither is labelled addrs" : nullptr;
  }

  std::string_view whole_, text_;
  Line line_;
  std::string ranks_;
  const char* fields_start_ = nullptr;  // where the line's prefix ends
  std::optional<uint64_t> other_id_;    // a number that may be the launch's
  std::optional<bool> mentions_grid_;
  std::pair<bool, size_t> list_rank_, opcode_rank_;
  size_t blocks_ = 0, other_words_ = 0;
  bool follows_word_ = false, was_rank_ = false;
  bool is_marked_ = false, is_verbose_ = false, says_launch_ = false;
  bool bad_id_ = false, bad_size_ = false, is_ambiguous_ = false;
};

// Most records are just as the tool prints them, and need no search for labels.
bool parse_unedited(std::string_view text, Line& line) {
  sass::WarpRecord& record = line.record;
  if (!take(text, "MEMTRACE: CTX ") || !take_number(text, line.context) ||
      !take(text, " - grid_launch_id ") || !take_integer(text, line.id.emplace()) ||
      !take(text, " - CTA ") || !sass::take_triple(text, record.block) || !take(text, " - warp ") ||
      !take_integer(text, record.warp) || !take(text, " - ")) {
    return false;
  }
  record.opcode = take_whole_word(text);
  line.kind = Line::kRecord;
  line.has_warp = true;
  if (!sass::is_opcode(record.opcode) || !take(text, " - ")) return false;
  line.addresses = sass::trimmed(text);
  return line.addresses.size() == sass::kWarpLanes * (kPaddedBytes + 1) - 1 &&
         line.addresses.starts_with("0x") && line.addresses.find('-') == npos;
}

}  // namespace

Line parse_line(std::string_view text) {
  Line line;
  if (!parse_unedited(text, line)) line = Scanner(text).scan();
  return line;
}

}  // namespace numaloc::nvbit
