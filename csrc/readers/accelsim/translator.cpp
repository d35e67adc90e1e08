#include "readers/accelsim/translator.hpp"

#include <utility>

#include "readers/text.hpp"

namespace numaloc::accelsim {
namespace {

using sass::Role;

// Loops are rolled up as the file is read, so that a long kernel does not fill memory.
constexpr size_t kMaxUnfoldedOps = 2048;

// A compute op that mixes types or kinds has no one type or kind.
void add_matrix_work(const sass::Opcode& opcode, Work& work) {
  if (opcode.flops == 0) return;
  if (work.matrix_flops == 0) {
    work.matrix_type = opcode.matrix_type;
    work.matrix_kind = opcode.matrix_kind;
  }
  sass::keep_if_equal(work.matrix_type, opcode.matrix_type);
  sass::keep_if_equal(work.matrix_kind, opcode.matrix_kind);
  work.matrix_flops += opcode.flops;
}

}  // namespace

bool Translator::select_warp(const Grid& block, uint32_t warp) {
  if (!header().holds(block) || warp >= (header().warps ? header().warps : kMaxWaves)) return false;
  stream_ = builder_.program.stream(block, warp);
  if (stream_ == warps_.size()) {
    warps_.emplace_back();
    blocks_.intern(std::array{block[0], block[1], block[2], 0u});
  }
  return true;
}

void Translator::execute(Line& line) {
  if (line.active_lanes == 0) return;
  if (!warps_[stream_]) warps_[stream_] = spare_ ? std::move(spare_) : std::make_unique<Warp>();
  Warp& warp = *warps_[stream_];
  warp.lanes = std::max(warp.lanes, line.active_lanes);
  const Instruction& instruction = *line.instruction;
  const sass::Opcode& opcode = instruction.opcode;
  wait(warp, warp.scoreboard.wait_for_registers(instruction.used));

  if (!line.addresses.empty()) {
    return opcode.is_bulk() ? bulk_access(warp, line) : access(warp, line);
  }
  switch (opcode.role) {
    case Role::kVector:
      flops_ += opcode.flops * line.active_lanes;
      ++warp.work.vector_instructions;
      if (instruction.stated_width_bytes == 0) return;
      break;
    case Role::kScalar:
      return;
    case Role::kExit:
      warp.exited_lanes += line.active_lanes;
      if (warp.exited_lanes >= warp.lanes) retire();
      return;
    case Role::kMatrix:
      flops_ += uint64_t{opcode.flops} * opcode.sms;
      sass::count(builder_.caveats,
                  "assumed that a UTC*MMA instruction is 128 x 128 for each SM, as the trace does "
                  "not hold its shape, so FLOPs and times are estimates",
                  opcode.matrix_kind == MatrixKind::kAsync);
      return add_matrix_work(opcode, warp.work);
    case Role::kLocal:
      ++warp.work.vector_instructions;
      ++warp.work.spill_instructions;
      break;
    case Role::kShared:
      ++warp.work.lds_instructions;
      break;
    case Role::kBarrier:
      return emit(warp, {.kind = OpKind::kBarrier});
    case Role::kCommitCopies:
      return warp.scoreboard.commit_copies();
    case Role::kAwaitCopies: {
      // The count is the immediate, which older tracers do not write.
      uint32_t groups_left = 0;
      take_integer(line.tail, groups_left);
      return wait(warp, warp.scoreboard.wait_for_copies(groups_left));
    }
    case Role::kAwaitPhase:
      return warp.scoreboard.end_stage();
    case Role::kBulkCopy:
      if (instruction.stated_width_bytes > 0) return;  // wholly outside its tensor
      break;
    default:
      ++warp.work.vector_instructions;
  }
  builder_.pass_over(opcode, instruction.name, line.active_lanes);
}

void Translator::access(Warp& warp, Line& line) {
  const sass::Opcode& opcode = line.instruction->opcode;
  // Whether the line for a copy's destination is still there depends on how the file was grouped.
  const Address first = line.addresses[0];
  if (opcode.role == Role::kAsyncCopy &&
      (first < sass::kSharedOffsetLimit || builder_.is_shared(first))) {
    ++builder_.copy_destinations;
    return;
  }
  const auto op = builder_.access(opcode, line.source_line, line.pc, line.addresses);
  if (!op) {
    ++(builder_.is_shared(first) ? warp.work.lds_instructions : warp.work.vector_instructions);
    return;
  }
  emit(warp, *op);
  if (reads(opcode.operation)) warp.scoreboard.issue(line.instruction->written);
}

void Translator::bulk_access(Warp& warp, const Line& line) {
  const sass::Opcode& opcode = line.instruction->opcode;
  const auto op = builder_.bulk_access(opcode, line.source_line, line.pc, line.addresses,
                                       line.instruction->stated_width_bytes);
  if (!op) return;
  if (opcode.operation == Operation::kRead) {
    wait(warp, warp.scoreboard.wait_to_reuse(line.mbarrier));
    sass::count(builder_.caveats,
                "in simulation, only the warp that issues a TMA load waits for it");
  }
  if (line.multicast) {
    sass::count(builder_.caveats, "a multicast TMA load counts only for the block that issues it");
  }
  emit(warp, *op);
  if (reads(opcode.operation)) warp.scoreboard.issue({});
}

void Translator::wait(Warp& warp, Scoreboard::Wait reads_left) {
  if (reads_left) emit(warp, {.kind = OpKind::kWait, .argument = *reads_left});
}

void Translator::emit(Warp& warp, const Op& op) {
  emit_work(warp);
  warp.unfolded.push_back(op);
  if (warp.unfolded.size() >= kMaxUnfoldedOps) fold(warp);
}

void Translator::emit_work(Warp& warp) {
  const Work work = std::exchange(warp.work, {});
  if (work.matrix_flops || work.vector_instructions || work.lds_instructions) {
    warp.unfolded.push_back(
        {.kind = OpKind::kCompute, .argument = builder_.program.add_work(work)});
  }
}

void Translator::fold(Warp& warp) {
  builder_.program.append_folded(stream_, warp.unfolded);
  warp.unfolded.clear();
}

void Translator::retire() {
  spare_ = std::move(warps_[stream_]);
  emit_work(*spare_);
  fold(*spare_);
  *spare_ = {.scoreboard = {}, .work = {}, .unfolded = std::move(spare_->unfolded)};
}

sass::ParsedDispatch Translator::finish(bool raw) && {
  uint64_t unfinished = 0;
  for (stream_ = 0; stream_ < warps_.size(); ++stream_) {
    if (!warps_[stream_]) continue;
    ++unfinished;
    retire();
  }
  // Where no warp exits, the tracer was told to log only a range of instructions.
  if (raw && unfinished < warps_.size()) {
    sass::count(builder_.caveats, "the trace is partial: some warps have no EXIT", unfinished);
  }
  if (const auto& grid = header().grid) {
    sass::count(builder_.caveats, "the trace is partial: thread blocks of the grid are missing",
                uint64_t{(*grid)[0]} * (*grid)[1] * (*grid)[2] - blocks_.size());
  }
  sass::ParsedDispatch dispatch = std::move(builder_).finish({.grid = {}, .fold_loops = false});
  dispatch.flops = flops_;
  return dispatch;
}

}  // namespace numaloc::accelsim
