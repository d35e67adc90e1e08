// The units on which waves compute: a vector and a matrix unit for each SIMD, and an LDS for each
// compute unit.
#pragma once

#include <vector>

#include "sim/counters.hpp"
#include "sim/machine.hpp"
#include "sim/time.hpp"
#include "support/prefetch.hpp"
#include "trace/program.hpp"

namespace numaloc::sim {

// What some work asks of the machine: at its nominal clock, until it is stretched.
struct Cost {
  Time vector = 0, matrix = 0, lds = 0;  // how long it keeps each unit busy
  Time alone = 0;         // how long it takes if its workgroup has the units to itself
  bool is_async = false;  // the wave may go on once the product has begun,
  Time issue = 0;         // and this much has passed
  double energy_pj = 0;
  bool fills_cu = false;  // its product takes all the compute unit's matrix units

  Cost stretched(Stretch by) const {
    return {by(vector), by(matrix), by(lds), by(alone), is_async, by(issue), energy_pj, fills_cu};
  }
};

// What an access brought into the L1.
struct Fills {
  uint32_t lines = 0, sectors = 0;
};

class ExecutionUnits {
 public:
  ExecutionUnits(const MachineSpec& machine, uint32_t lanes_per_wave, Busy& busy);

  Cost cost(const Work& work, uint32_t waves) const;  // that run it together
  // For a program that holds no compute.
  Cost assumed_cost(double cycles, double flops) const;

  // Returns when the wave goes on. Different waves can be on different units at once. `queueing`
  // scales the wait for a busy unit, which stands for passing others in its queue or being passed.
  // Asynchronous products are served in order.
  Time execute(uint32_t cu, uint32_t simd, const Cost& cost, Time from, Stretch queueing,
               bool is_async) {
    Simd &first = simds_[cu * machine_.cu.simds], &units = (&first)[simd];
    const auto use = [&](Server& unit, Time busy, bool waits) {
      if (busy == 0) return from;
      const Time begin = unit.book(from, busy);
      return waits ? from + queueing(begin - from) + busy : begin;
    };
    return std::max({from + (is_async ? cost.issue : cost.alone),
                     use(units.vector, cost.vector, true),
                     use((cost.fills_cu ? first : units).matrix, cost.matrix, !is_async),
                     use(lds_[cu], cost.lds, !is_async)});
  }
  // Adds what some waves execute to the units' busy times.
  void count(const Cost& cost, double waves) {
    busy_.vector += waves * static_cast<double>(static_cast<int64_t>(cost.vector));
    busy_.matrix += waves * static_cast<double>(static_cast<int64_t>(cost.matrix));
    busy_.lds += waves * static_cast<double>(static_cast<int64_t>(cost.lds));
  }

  // Replaces what a vector unit has booked.
  void hold_vector_unit(uint32_t cu, uint32_t simd, Time until) {
    (simds_[cu * machine_.cu.simds + simd].vector = {}).book(until, 0);
  }

  void prefetch(uint32_t cu) const { prefetch_bytes(&simds_[cu * machine_.cu.simds], 65); }

  Time copy_time(uint32_t bytes) const { return copy_byte_time_ * bytes; }

  // An access takes its share of the LDS's bandwidth for the `bytes` that land there, or for its
  // lines where the L1 is the same array. Returns the energy.
  double pass_access(uint32_t cu, uint32_t lines, Fills filled, uint32_t bytes, Stretch stretch) {
    const Time filling = std::max(line_time_ * filled.lines, sector_fill_time_ * filled.sectors);
    const Time nominal = std::max(line_time_ * lines + filling, lds_byte_time_ * bytes);
    if (nominal == 0) return power_.lds_pj_per_byte * bytes;
    const Time busy = stretch(nominal);
    lds_[cu].add_background(busy);
    busy_.lds += static_cast<double>(static_cast<int64_t>(busy));
    return power_.lds_pj_per_byte * bytes;
  }
  void pass_barrier(uint32_t cu, uint32_t waves, Stretch stretch) {
    lds_[cu].add_background(stretch(barrier_time_ * waves));
  }

 private:
  struct Simd {
    Server vector, matrix;
  };

  const MachineSpec& machine_;
  Busy& busy_;
  PowerSpec power_;
  double lanes_;
  Time lds_byte_time_, copy_byte_time_, barrier_time_, line_time_, sector_fill_time_;
  std::vector<Simd> simds_;
  std::vector<Server> lds_;
};

}  // namespace numaloc::sim
