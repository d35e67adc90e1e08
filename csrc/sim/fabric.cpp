#include "sim/fabric.hpp"

namespace numaloc::sim {

Timing Fabric::serve(const Batch& batch) {
  const bool replicated = locator_.locate(batch.lines, batch.from.partition, homes_);
  Timing timing = deliver(batch.with(batch.lines, batch.sectors, &homes_));
  if (replicated && writes(batch.operation)) timing.join(update_copies(batch));
  return timing;
}

Timing Fabric::deliver(const Batch& batch) {
  const uint32_t from = batch.from.partition, partitions = context_.partitions;
  const Homes& homes = *batch.homes;
  Timing timing = home_.serve(batch);
  if (homes.lines_at[from] == batch.lines.size()) return timing;

  const bool outward = writes(batch.operation), back = reads(batch.operation);
  uint64_t* const link_sectors = context_.counters.link_sectors.data();
  uint64_t remote = 0;
  const auto count_crossings = [&, per_line = context_.sectors](uint32_t to, uint32_t lines) {
    uint32_t sectors = batch.sectors ? 0 : batch.weight(lines) * per_line;
    for (size_t i = 0, count = batch.sectors ? batch.lines.size() : 0; i < count; ++i) {
      sectors += (homes.partitions[i] == to) * count_of(batch.sectors[i]);
    }
    if (batch.sectors) sectors = batch.weight(sectors);
    if (outward) link_sectors[from * partitions + to] += sectors;
    if (back) link_sectors[to * partitions + from] += sectors;
    remote += sectors;
  };
  homes.for_each(count_crossings, uint64_t{1} << from);
  remote *= outward + back;
  context_.counters.rows[batch.row].remote += remote;
  if (!context_.timed) return timing;
  if (draws_power_) context_.clock.activity.fabric += remote;
  links_.cross(batch, context_.sectors, timing);
  return timing;
}

Timing Fabric::update_copies(const Batch& batch) {
  size_t count = 0;
  for (size_t i = 0; i < batch.lines.size(); ++i) {
    if (locator_.home(batch.lines[i]) != kEverywhere) continue;
    if (batch.sectors) replicated_sectors_[count] = batch.sectors[i];
    replicated_lines_[count++] = batch.lines[i];
  }
  const std::span<const Line> lines(replicated_lines_.data(), count);
  const Sectors* const sectors = batch.sectors ? replicated_sectors_.data() : nullptr;
  Timing timing;
  for (uint32_t copy = 0; copy < context_.partitions; ++copy) {
    if (copy == batch.from.partition) continue;
    locator_.locate(lines, copy, homes_);
    timing.join(deliver(batch.with(lines, sectors, &homes_).as(Operation::kWrite)));
  }
  return timing;
}

Timing Fork::serve(const Batch& batch) {
  locator_.locate(batch.lines, batch.from.partition, homes_);
  // Writing to both branches spares the host a branch that it cannot predict.
  const auto deal = [&](const auto* from, auto& branches) {
    const uint32_t own = batch.from.partition;
    for (size_t i = 0, count = batch.lines.size(), local = 0; i < count; ++i) {
      const bool is_local = homes_.partitions[i] == own;
      branches[0][local] = branches[1][i - local] = from[i];
      local += is_local;
    }
  };
  deal(batch.lines.data(), branches_);
  if (batch.sectors) deal(batch.sectors, branch_sectors_);
  const size_t local = homes_.lines_at[batch.from.partition];
  const size_t counts[2] = {local, batch.lines.size() - local};
  Timing timing;
  for (const bool is_remote : {false, true}) {
    if (counts[is_remote] == 0) continue;
    const Batch branch = batch.with({branches_[is_remote].data(), counts[is_remote]},
                                    batch.sectors ? branch_sectors_[is_remote].data() : nullptr);
    timing.join((is_remote ? remote_ : local_).serve(branch));
  }
  return timing;
}

DiePorts::DiePorts(Context& context, const MachineSpec& machine, bool pooled, Stage& below)
    : context_(context),
      below_(below),
      dies_per_port_(pooled ? machine.dies : 1),
      dies_per_write_path_(machine.dies),
      ports_(machine.dies),
      write_paths_(machine.dies) {
  if (const auto& fabric = machine.fabric) {
    const uint32_t paths = (machine.dies - 1) / fabric->dies_per_write_path + 1;
    if (!pooled) dies_per_write_path_ = fabric->dies_per_write_path;
    port_service_ = duration(1, fabric->die_lines_per_cycle * dies_per_port_);
    write_service_ = duration(1, fabric->written_lines_per_cycle * (pooled ? paths : 1));
  }
  if (machine.atomics) {
    atomic_service_ = duration(1, machine.atomics->segments_per_cycle);
    atomic_latency_ = from_cycles(machine.atomics->latency_cycles);
  }
}

Timing DiePorts::serve(const Batch& batch) {
  Timing timing = below_.serve(batch);
  if (!context_.timed) return timing;
  const uint32_t sectors = batch.count_sectors(context_.sectors), die = batch.from.die;
  context_.clock.activity.fabric += sectors;
  const auto pass = [&](Server& server, Time whole) {
    const Time service = batch.service(whole, sectors, context_.sectors);
    timing.wait_until(server.book(batch.now, service, batch.size()));
  };
  pass(ports_[die / dies_per_port_], port_service_);
  if (writes(batch.operation)) pass(write_paths_[die / dies_per_write_path_], write_service_);
  if (batch.operation == Operation::kAtomic) {
    timing.wait_until(atomic_units_.book(batch.now, atomic_service_, std::max(batch.segments, 1u)));
    timing.add_latency(atomic_latency_);
  }
  return timing;
}

}  // namespace numaloc::sim
