#include "sim/dram.hpp"

#include "sim/vectorize.hpp"

namespace numaloc::sim {
namespace {

constexpr Time kLoadPeriod = from_cycles(256), kLoadMemory = from_cycles(2048);
constexpr size_t kCachedBanks = 1024;  // that stay in the host's first cache

}  // namespace

Dram::Dram(Context& context, const MemorySpec& spec, uint32_t partitions)
    : context_(context),
      spec_(spec),
      channels_per_partition_(spec.channels),
      stripe_lines_(uint64_t{spec.channels} * spec.row_lines),
      read_service_(duration(1, spec.channel_lines_per_cycle)),
      write_service_(duration(1, spec.written_lines_per_cycle)),
      streaming_service_(duration(1, spec.streamed_lines_per_cycle)),
      channels_(partitions * spec.channels),
      banks_(context.timed ? channels_.size() * spec.banks : 0) {}

Timing Dram::serve(const Batch& batch) {
  Row& counters = context_.counters.rows[batch.row];
  const uint32_t sectors = batch.count_sectors(context_.sectors);
  (writes(batch.operation) ? counters.memory_writes : counters.memory_reads) += sectors;
  return context_.timed ? vectorized([&] { return time_accesses(batch, sectors); }) : Timing{};
}

// A real controller reorders, refreshes and turns its bus around, so latency rises well before the
// queues here would fill. Measured latencies follow the square of the load.
Time Dram::load_delay(Time now, Time service) {
  if (now >= load_measured_at_ + kLoadPeriod && spec_.loaded_cycles != 0) {
    const auto elapsed = static_cast<double>(now - load_measured_at_);
    const double load = static_cast<double>(busy_since_) / elapsed / channels_.size();
    load_ += (load - load_) * std::min(elapsed / kLoadMemory, 1.0);
    load_delay_ = duration(spec_.loaded_cycles * std::min(load_ * load_, 1.0), 1);
    load_measured_at_ = now;
    busy_since_ = 0;
  }
  busy_since_ += service;
  return load_delay_;
}

Timing Dram::time_accesses(const Batch& batch, uint32_t sectors) {
  const size_t count = batch.lines.size();
  const Homes& homes = *batch.homes;
  const Reciprocal channels = channels_per_partition_, stripe_lines = stripe_lines_;
  const int interleave_shift = std::countr_zero(spec_.channel_interleave_lines);
  const uint32_t channels_per_home = spec_.channels, banks_per_channel = spec_.banks;
  PerLine<uint64_t> row_at;
  PerLine<uint32_t> channel_at, bank_at;
  for (size_t i = 0; i < count; ++i) {
    // Hashing the row into channel and bank keeps a stride from camping on a few of them.
    row_at[i] = homes.frames[i] / stripe_lines;
    const uint32_t hash = scramble(row_at[i]);
    const auto turn = static_cast<uint32_t>(homes.frames[i] >> interleave_shift) + (hash & 0xffff);
    const auto rounds = static_cast<uint32_t>(turn / channels);
    channel_at[i] = (homes.partitions[i] - rounds) * channels_per_home + turn;
    bank_at[i] = channel_at[i] * banks_per_channel + ((hash >> 16) * banks_per_channel >> 16);
  }

  if (banks_.size() > kCachedBanks) {
    for (size_t i = 0; i < count; ++i) __builtin_prefetch(&banks_[bank_at[i]]);
  }

  Time whole = writes(batch.operation) ? write_service_
               : batch.hints.streams   ? streaming_service_
                                       : read_service_;
  if (batch.size() != count) whole = whole * batch.size() / count;
  const Time now = batch.now, moving = batch.service(whole, sectors, context_.sectors);
  // A channel opens rows at a limited rate, however little is wanted from each.
  const Time opening = Stretch(spec_.partial_line_cost)(whole - moving);
  const Time bank_busy = from_cycles(spec_.bank_busy_cycles);
  Server* const servers = channels_.data();
  Bank* const banks = banks_.data();
  Time last_on_bus = 0, last_activation = 0;
  size_t row_misses = 0;
  for (size_t i = 0; i < count; ++i) {
    Bank& bank = banks[bank_at[i]];
    // Row hits follow no pattern, so they are masked rather than branched on.
    const uint64_t missed = bank.open_row != row_at[i];
    const Time service = moving + (opening & -missed);
    last_on_bus = std::max(last_on_bus, servers[channel_at[i]].book(now, service));
    const Time again = std::max(now, bank.activated_at + bank_busy);
    bank = {row_at[i], std::max(bank.activated_at, again & -missed)};
    last_activation = std::max(last_activation, bank.activated_at);
    row_misses += missed;
  }
  context_.counters.row_hits += count - row_misses;
  context_.counters.row_misses += row_misses;

  const Time latency = from_cycles(row_misses ? spec_.row_miss_cycles : spec_.row_hit_cycles);
  const Time rows_open_at = last_activation + from_cycles(spec_.row_miss_cycles);
  Timing timing = {std::max(last_on_bus + latency, rows_open_at), latency};
  // The slowest of n lines whose latencies are spread evenly about their mean.
  const Time slowest =
      spec_.spread_cycles == 0 ? 0 : from_cycles(spec_.spread_cycles) * (count - 1) / (count + 1);
  timing.add_latency(slowest + load_delay(now, moving * count + opening * row_misses));
  // Opening a row for part of a line costs energy as it costs time.
  const double unread = static_cast<double>(batch.size()) * context_.sectors - sectors;
  context_.clock.activity.memory +=
      sectors +
      (batch.sectors ? std::llround(spec_.partial_line_cost * unread * row_misses / count) : 0);
  return timing;
}

}  // namespace numaloc::sim
