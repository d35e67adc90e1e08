#include "sim/links.hpp"

namespace numaloc::sim {

Links::Links(const LinkSpec& spec, uint32_t partitions, uint32_t line_bytes, bool ideal)
    : partitions_(partitions),
      from_stride_(spec.scope == LinkScope::kTotal ? 0 : partitions),
      to_stride_(spec.scope == LinkScope::kPair ? 1 : 0),
      round_trip_(from_cycles(ideal ? 1 : 2 * spec.latency_cycles)),
      servers_(partitions * partitions) {
  if (ideal) return;
  const auto service = [&](uint32_t size_bytes) {
    const uint32_t flits = (size_bytes + spec.flit_bytes - 1) / spec.flit_bytes;
    return duration(flits * spec.flit_bytes, spec.bytes_per_cycle);
  };
  request_service_ = {service(spec.request_header_bytes),
                      service(spec.request_header_bytes + line_bytes)};
  reply_service_ = {service(spec.reply_header_bytes),
                    service(spec.reply_header_bytes + line_bytes)};
}

void Links::cross(const Batch& batch, uint32_t sectors_per_line, Timing& timing) {
  const Homes& homes = *batch.homes;
  const uint32_t from = batch.from.partition, sectors = batch.count_sectors(sectors_per_line);
  const Time now = batch.now;
  const auto service = [&](const std::array<Time, 2>& of, bool has_data) {
    return of[0] + (has_data ? batch.service(of[1] - of[0], sectors, sectors_per_line) : 0);
  };
  const Time outward = service(request_service_, writes(batch.operation));
  const Time back = service(reply_service_, reads(batch.operation));
  if (homes.used == uint64_t{1} << from) return;
  Time last_sent = now;
  const auto send = [&](uint32_t to, uint32_t lines) {
    const uint32_t count = batch.weight(lines);
    // A message of no bytes does not queue.
    if (outward) last_sent = std::max(last_sent, server(from, to).book(now, outward, count));
    if (back) last_sent = std::max(last_sent, server(to, from).book(now, back, count));
  };
  homes.for_each(send, uint64_t{1} << from);
  timing.wait_until(last_sent);
  timing.add_latency(round_trip_);
}

}  // namespace numaloc::sim
