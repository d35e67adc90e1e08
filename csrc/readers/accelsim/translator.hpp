#pragma once

#include <memory>

#include "readers/accelsim/scoreboard.hpp"
#include "readers/sass/dispatch.hpp"

namespace numaloc::accelsim {

// Turns the instructions of one dispatch into ops: accesses, the waits that registers and async
// copies imply, barriers, and the compute between them. Warps may be interleaved in any way.
class Translator {
 public:
  explicit Translator(sass::Header header) { builder_.header = std::move(header); }

  const sass::Header& header() const { return builder_.header; }
  // Chooses whose instructions follow. Fails if the dispatch has no such warp.
  bool select_warp(const Grid& block, uint32_t warp);
  void execute(Line& line);

  // `raw` files have no counts, so only a warp that never exits shows that they were cut.
  sass::ParsedDispatch finish(bool raw) &&;

 private:
  // Kept only until the warp exits, so that memory follows the resident warps.
  struct Warp {
    Scoreboard scoreboard;
    Work work;  // since the last op
    std::vector<Op> unfolded;
    uint32_t lanes = 0, exited_lanes = 0;
  };

  void access(Warp& warp, Line& line);
  void bulk_access(Warp& warp, const Line& line);
  void wait(Warp& warp, Scoreboard::Wait reads_left);
  void emit(Warp& warp, const Op& op);
  void emit_work(Warp& warp);
  void fold(Warp& warp);
  void retire();

  sass::DispatchBuilder builder_;
  std::vector<std::unique_ptr<Warp>> warps_;  // by stream
  std::unique_ptr<Warp> spare_;  // the last to exit, whose buffer the next one takes over
  uint32_t stream_ = 0;
  Interner<std::array<uint32_t, 4>> blocks_;
  uint64_t flops_ = 0;
};

}  // namespace numaloc::accelsim
