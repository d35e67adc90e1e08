#include "readers/accelsim/reader.hpp"

#include <utility>

#include "readers/sass/words.hpp"

namespace numaloc::accelsim {

void Reader::feed(std::string_view text) {
  for (std::string_view line; take_line(text, line);) {
    ++line_number_;
    if (const char* fault = read_line(line)) damage.note(line_number_, fault);
  }
  // A number that was cut would still parse, so no other last line can be trusted.
  text = sass::trimmed(text);
  if (text == "#END_TB") return feed("#END_TB\n");
  if (text.empty() || (state_.in_body && !state_.translator)) return;
  damage.note(++line_number_, "it is cut short");
  ends_mid_line_ = true;
}

std::vector<sass::ParsedDispatch> Reader::finish() {
  close_dispatch(ends_mid_line_);
  return std::move(dispatches_);
}

const char* Reader::read_line(std::string_view text) {
  skip_spaces(text);
  if (text.empty()) return nullptr;
  if (text[0] == '-') return read_header(text.substr(1));
  if (text[0] == '#' && !text.starts_with("#BEGIN_TB") && !text.starts_with("#END_TB")) {
    return nullptr;
  }
  if (!state_.in_body) {
    if (!state_.has_header) return nullptr;
    start_body();
  }
  if (!state_.translator) return nullptr;
  const bool may_be_pc = is_digit(text[0]) || ('a' <= text[0] && text[0] <= 'f');
  return may_be_pc && !text.starts_with("cl") ? read_instruction(text) : read_grouping(text);
}

const char* Reader::read_header(std::string_view text) {
  const size_t equals = text.find('=');
  const std::string_view key = sass::trimmed(text.substr(0, equals));
  if (key == "kernel name" && state_.has_header) close_dispatch(false);
  if (state_.in_body) return state_.translator ? "it is not an instruction line" : nullptr;
  if (equals == text.npos) return nullptr;

  std::string_view value = sass::trimmed(text.substr(equals + 1));
  sass::Header& header = state_.header;
  bool parsed = true;
  if (key == "kernel name") {
    state_.has_header = true;
    header.kernel = value;
  } else if (key == "kernel id") {
    parsed = take_integer(value, header.id);
  } else if (key == "grid dim") {
    parsed = take(value, "(") && header.take_grid(value);
  } else if (key == "block dim") {
    parsed = take(value, "(") && header.take_block(value);
  } else if (key == "shmem") {
    parsed = take_integer(value, header.shared_bytes);
  } else if (key == "nregs") {
    parsed = take_integer(value, header.registers);
  } else if (key == "binary version") {
    take_integer(value, header.sm_version);
  } else if (key == "shmem base_addr") {
    parsed = sass::take_hex_word(value, header.shared_base);
  } else if (key == "local mem base_addr") {
    parsed = sass::take_hex_word(value, header.local_base);
  } else if (key == "enable lineinfo") {
    state_.parser.has_source_lines = value == "1";
  }
  return parsed ? nullptr : "its value cannot be read";
}

const char* Reader::read_grouping(std::string_view text) {
  if (take(text, "insts = ")) {
    return take_integer(text, state_.instructions_left) ? nullptr : "its count cannot be read";
  }
  if (text.starts_with("cluster ")) return nullptr;
  if (take(text, "warp = ")) {
    const char* fault = close_warp();
    uint32_t warp;
    state_.has_warp = state_.block && take_integer(text, warp) &&
                      state_.translator->select_warp(*state_.block, warp);
    return state_.has_warp ? fault : "its warp is not in the launch";
  }
  if (take(text, "thread block = ")) {
    const char* fault = close_warp();
    state_.grouped = true;
    if (sass::take_triple(text, state_.block.emplace())) return fault;
    state_.block.reset();
    return "its thread block cannot be read";
  }
  if (text[0] == '#') {
    const bool begins = text.starts_with("#BEGIN_TB");
    const bool was_in_block = std::exchange(state_.in_block, begins);
    state_.grouped = true;
    state_.block.reset();
    if (const char* fault = close_warp()) return fault;
    return begins && was_in_block ? "the thread block before it has no #END_TB" : nullptr;
  }
  return "it is not an instruction line";
}

const char* Reader::read_instruction(std::string_view text) {
  state_.instructions_left -= state_.instructions_left > 0;
  if (state_.grouped && !state_.has_warp) return "it belongs to no warp";
  if (const char* fault = state_.parser.parse(text, !state_.grouped, line_)) return fault;
  if (!state_.grouped && !state_.translator->select_warp(line_.block, line_.warp)) {
    return "its warp is not in the launch";
  }
  state_.translator->execute(line_);
  return nullptr;
}

const char* Reader::close_warp() {
  state_.has_warp = false;
  if (std::exchange(state_.instructions_left, 0) == 0) return nullptr;
  return "the warp before it has fewer instructions than it states";
}

void Reader::start_body() {
  sass::check_dispatch_count(++num_dispatches_);
  state_.in_body = true;
  if (wants_(state_.header.id, state_.header.kernel)) state_.translator.emplace(state_.header);
}

void Reader::close_dispatch(bool cut_is_reported) {
  if (state_.has_header && !state_.in_body) start_body();
  if (state_.translator) {
    if (state_.in_block && !cut_is_reported) {
      damage.note(line_number_, "the kernel is cut short there, inside a thread block");
    }
    dispatches_.push_back(std::move(*state_.translator).finish(!state_.grouped));
  }
  state_ = State();
}

}  // namespace numaloc::accelsim
