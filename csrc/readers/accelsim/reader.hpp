// Accel-Sim's kernel traces, raw or grouped, from tracer version 1.2 to 6.
#pragma once

#include "readers/accelsim/translator.hpp"
#include "readers/damage.hpp"

namespace numaloc::accelsim {

// Reads one file, or several that were concatenated.
class Reader {
 public:
  explicit Reader(sass::Wants wants) : wants_(std::move(wants)) {}

  // Takes whole lines; only the last call's text may end without a newline.
  void feed(std::string_view text);
  // The wanted dispatches, in file order.
  std::vector<sass::ParsedDispatch> finish();

  DamageTally damage;

 private:
  // What is known about the dispatch being read.
  struct State {
    sass::Header header;
    bool has_header = false, in_body = false, grouped = false, in_block = false;
    std::optional<Grid> block;
    bool has_warp = false;
    uint64_t instructions_left = 0;
    LineParser parser;
    std::optional<Translator> translator;  // absent if it is not wanted
  };

  const char* read_line(std::string_view text);
  const char* read_header(std::string_view text);
  const char* read_grouping(std::string_view text);
  const char* read_instruction(std::string_view text);
  const char* close_warp();
  void start_body();
  void close_dispatch(bool cut_is_reported);

  sass::Wants wants_;
  State state_;
  Line line_;
  uint64_t line_number_ = 0;
  size_t num_dispatches_ = 0;
  bool ends_mid_line_ = false;
  std::vector<sass::ParsedDispatch> dispatches_;
};

}  // namespace numaloc::accelsim
