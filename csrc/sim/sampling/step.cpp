#include "sim/sampling/step.hpp"

#include <bit>

namespace numaloc::sim {

Step::Step(const Program& program, uint32_t workgroup)
    : program_(&program), ops_(program.ops(program.streams(workgroup)[0])), workgroup_(workgroup) {
  enter(0, 0);
}

void Step::enter(uint32_t begin, uint32_t trips) {
  begin_ = end_ = begin;
  trips_ = trips;
  iteration_ = 0;
  if (trips != 0) loop_position_ = begin;
  kind_ = trips != 0 ? 1 : begin == 0 ? 2 : 3;
  uint64_t records = 0;
  for (; end_ < ops_.size(); ++end_) {
    const Op& op = ops_[end_];
    if (op.kind == OpKind::kLoop || op.kind == OpKind::kEndLoop) break;
    const bool is_access = op.kind == OpKind::kAccess;
    if (is_access) records += program_->tile(op.argument).size();
    kind_ = combine(
        kind_, uint64_t{is_access ? op.site : op.argument} << 8 | static_cast<uint32_t>(op.kind));
  }
  kind_ = combine(kind_, end_ == ops_.size());
  size_class_ = static_cast<uint32_t>(std::bit_width(records));
}

uint64_t Step::loop_key() const {
  uint64_t key = trips_;
  for (const Op& op : ops()) {
    if (op.kind != OpKind::kAccess) continue;
    key = combine(key, tile_key(program_->address(op, 0), op.argument));
    key = combine(key, program_->address(op, trips_ - 1));
  }
  return key;
}

void Step::advance(uint32_t count) {
  if ((iteration_ += count) < trips_) return;
  const bool enters_loop = trips_ == 0 && end_ < ops_.size();
  enter(end_ + 1, enters_loop ? ops_[end_].argument : 0);
}

}  // namespace numaloc::sim
