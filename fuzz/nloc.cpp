// Any bytes are refused, or are a Program that can be stored again and walked lane by lane.
#include <optional>

#include "checks.hpp"
#include "readers/omniprobe/json_writer.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace numaloc;
  Progress progress;
  std::optional<Program> program;
  try {
    program.emplace(nloc::decode({data, size}, progress));
  } catch (const InputError&) {
    return 0;
  }
  fuzz::fingerprint(*program);

  constexpr uint64_t kMaxSteps = 2000;
  uint64_t steps = program->num_records();
  for (const Stream& stream : program->columns().streams) {
    program->for_each_op(stream, [&](const Op&, uint32_t trips) { steps += trips; });
  }
  for (const Op& op : program->columns().ops) steps += op.kind == OpKind::kLoop ? op.argument : 0;
  if (steps > kMaxSteps) return 0;

  const auto [lowest, highest] = lane_address_range(*program);
  for (const Stream& stream : program->columns().streams) {
    program->for_each_step(stream, [&, low = lowest, high = highest](const Op& op, uint32_t trip) {
      if (op.kind != OpKind::kAccess) return;
      for (const TileRecord& record : program->tile(op.argument)) {
        const Address first =
            program->address(op, trip) + static_cast<Address>(record.offset_bytes);
        program->for_each_lane(record.shape, first, [&](Address lane) {
          fuzz::check(low <= lane && lane <= high && lane < kAddressLimit, "a lane is in bounds");
        });
      }
    });
  }
  return 0;
}
