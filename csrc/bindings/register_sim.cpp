#include <bit>
#include <cmath>
#include <limits>
#include <string>

#include "bindings/arrays.hpp"
#include "sim/simulator.hpp"
#include "sim/time.hpp"
#include "sim/vectorize.hpp"

namespace numaloc {
namespace {

using namespace sim;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// Reads the attributes of a Python object.
struct Fields {
  py::object object;

  explicit operator bool() const { return !object.is_none(); }
  Fields operator[](const char* name) const { return {object.attr(name)}; }
  uint32_t count(const char* name) const { return object.attr(name).cast<uint32_t>(); }
  uint64_t size(const char* name) const { return object.attr(name).cast<uint64_t>(); }
  double real(const char* name) const { return object.attr(name).cast<double>(); }
  std::optional<double> real_if_set(const char* name) const {
    return object.attr(name).cast<std::optional<double>>();
  }
  bool flag(const char* name) const { return object.attr(name).cast<bool>(); }
  std::string text(const char* name) const { return object.attr(name).cast<std::string>(); }
  uint32_t shift(const char* name) const { return std::countr_zero(size(name)); }
  template <class T>
  std::span<const T> array(const char* name) const {
    // Not converted, so the span points into the object's own array.
    if (!py::isinstance<py::array_t<T, py::array::c_style>>(object.attr(name))) {
      throw py::type_error(std::string(name) + " must be a contiguous array of its declared type");
    }
    return to_span(object.attr(name).cast<Array<T>>());
  }
};

CacheSpec read_cache(const Fields& cache, const Fields& machine) {
  const uint32_t line_bytes = machine.count("line_bytes"), ways = cache.count("ways");
  const uint32_t sector_bytes = machine.count("bytes_per_sector");
  const uint32_t least_bytes =
      std::clamp(cache.count("least_request_bytes"), sector_bytes, line_bytes);
  return {cache.size("size_bytes") / line_bytes,
          ways,
          cache.count("latency_cycles"),
          cache.real("bytes_per_cycle") / line_bytes,
          cache.count("misses_in_flight"),
          cache.flag("hashed"),
          cache.flag("flushed"),
          cache.flag("cleaned"),
          line_bytes / sector_bytes,
          least_bytes / sector_bytes,
          static_cast<uint32_t>(cache.real("dirty_share") * ways),
          cache.real("write_speed")};
}

MemorySpec read_memory(const Fields& machine) {
  const Fields memory = machine["memory"];
  const uint32_t line_bytes = machine.count("line_bytes"), channels = memory.count("channels");
  const double efficiency = memory.real("efficiency");
  const auto lines_per_cycle = [&](double share) {
    return memory.real("bytes_per_second") * std::min(efficiency * share, 1.0) /
           machine.real("clock_hz") / line_bytes / channels / machine.count("partitions");
  };
  return {lines_per_cycle(1),
          lines_per_cycle(memory.real("write_speed")),
          lines_per_cycle(memory.real("streaming_speed")),
          memory.real("partial_line_cost"),
          channels,
          memory.count("channel_interleave_bytes") / line_bytes,
          memory.count("banks"),
          memory.count("row_bytes") / line_bytes,
          memory.count("row_hit_cycles"),
          memory.count("row_miss_cycles"),
          memory.count("bank_busy_cycles"),
          memory.count("spread_cycles"),
          memory.count("loaded_cycles")};
}

ComputeUnitSpec read_compute_unit(const Fields& cu) {
  return {cu.count("simds"),
          cu.real("matrix_flops_per_cycle"),
          cu.real("vector_lanes_per_cycle"),
          cu.real("lds_lanes_per_cycle"),
          cu.real_if_set("transcendental_lanes_per_cycle"),
          cu.real_if_set("lds_bytes_per_cycle"),
          cu.real_if_set("fma_flops_per_cycle"),
          cu.real_if_set("atomic_lanes_per_cycle").value_or(kUnlimited),
          cu.real("wave_issue_cycles"),
          cu.real("overlap"),
          cu.real("serial_blocking"),
          cu.real("load_overlap"),
          cu.real("barrier_lds_cycles"),
          cu.real("line_lds_cycles"),
          cu.real("fill_lds_cycles"),
          cu.real("age_bias"),
          cu.count("sparse_line_cycles"),
          cu.count("lds_latency_cycles"),
          cu.count("barrier_cycles"),
          cu.count("spill_cycles"),
          cu.real("lds_copy_cycles_per_byte"),
          cu.flag("waits_for_stores")};
}

MatrixSpec read_matrix(const Fields& matrix) {
  if (!matrix) return {{1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, 1, MatrixKind::kWave};
  const std::string kind = matrix.text("kind");
  return {{1, matrix.real("fp64"), matrix.real("fp32"), matrix.real("tf32"), 1, 1,
           matrix.real("fp8"), matrix.real("int8"), matrix.real("fp6"), matrix.real("fp4")},
          matrix.real("wave"),
          kind == "wave" ? MatrixKind::kWave
                         : (kind == "async" ? MatrixKind::kAsync : MatrixKind::kWarpgroup)};
}

PowerSpec read_power(const Fields& power, double clock_hz) {
  return {(power.real("budget_watts") - power.real("idle_watts")) * 1e12 / clock_hz,
          power.real("matrix_pj_per_flop"),
          power.real("vector_pj_per_lane"),
          power.real("lds_pj_per_byte"),
          power.real("l2_pj_per_byte"),
          power.real("fabric_pj_per_byte"),
          power.real("memory_pj_per_byte"),
          power.real("burst_joules") * 1e12};
}

LinkSpec read_link(const Fields& machine) {
  const Fields link = machine["link"];
  const std::string scope = link.text("scope");
  return {machine.count("hop_cycles"),
          link.real("bytes_per_second") / machine.real("clock_hz"),
          scope == "pair" ? LinkScope::kPair
                          : (scope == "total" ? LinkScope::kTotal : LinkScope::kPartition),
          link.count("flit_bytes"),
          link.count("request_header_bytes"),
          link.count("reply_header_bytes")};
}

TlbSpec read_tlb(const Fields& tlb, uint32_t misses_in_flight) {
  const uint32_t ways = tlb.count("ways"), l1_entries = tlb.count("l1_entries");
  return {tlb.shift("page_bytes"),
          {l1_entries, std::min(ways, l1_entries), 0, kUnlimited, misses_in_flight, true},
          {tlb.size("l2_entries"), ways, tlb.count("l2_latency_cycles"), kUnlimited,
           tlb.count("walkers"), true},
          tlb.count("walk_cycles"),
          tlb.real("replay_cycles")};
}

MachineSpec read_machine(const Fields& machine) {
  const uint32_t line_bytes = machine.count("line_bytes");
  const double clock_hz = machine.real("clock_hz");
  const std::string side = machine["l2"].text("side");
  MachineSpec spec;
  spec.dies = machine.count("dies");
  spec.partitions = machine.count("partitions");
  spec.cus_per_die = machine.count("cus_per_die");
  spec.line_shift = machine.shift("line_bytes");
  spec.workgroup_start_cycles = machine.count("workgroup_start_cycles");
  spec.launch_cycles = machine.count("launch_cycles");
  spec.sector_shift = machine.shift("bytes_per_sector");
  spec.workgroup_setup_cycles = machine.count("workgroup_setup_cycles");
  spec.loop_jitter = machine.real("loop_jitter");
  spec.cache_modifiers = machine.flag("cache_modifiers");
  spec.cu = read_compute_unit(machine["cu"]);
  spec.matrix = read_matrix(machine["matrix"]);
  spec.l1 = read_cache(machine["l1"], machine);
  spec.l1_holds_lds_loads = machine["l1"].flag("holds_lds_loads");
  if (const Fields scalar = machine["scalar_l1"]) {
    spec.scalar_l1 = read_cache(scalar, machine);
    spec.cus_per_scalar_l1 = scalar.count("shared_by_cus");
  }
  spec.l2 = read_cache(machine["l2"], machine);
  spec.l2.fetches_written_lines = machine["l2"].flag("fetches_written_lines");
  spec.l2_side =
      side == "home" ? L2Side::kHome : (side == "both" ? L2Side::kBoth : L2Side::kRequester);
  if (const Fields llc = machine["llc"]) {
    spec.llc = read_cache(llc, machine);
    spec.llc_writes_through = llc.flag("write_through");
  }
  spec.memory = read_memory(machine);
  spec.link = read_link(machine);
  if (const Fields fabric = machine["fabric"]) {
    spec.fabric = {
        fabric.real("die_bytes_per_second") / clock_hz / line_bytes,
        fabric.real_if_set("write_bytes_per_second").value_or(kUnlimited) / clock_hz / line_bytes,
        fabric.count("dies_per_write_path")};
  }
  if (const Fields atomics = machine["atomics"]) {
    spec.atomics = {atomics.shift("segment_bytes"), atomics.count("latency_cycles"),
                    atomics.real("segments_per_second") / clock_hz};
  }
  if (const Fields power = machine["power"]) spec.power = read_power(power, clock_hz);
  if (const Fields tlb = machine["tlb"]; tlb && tlb.flag("enabled")) {
    spec.tlb = read_tlb(tlb, spec.l1.misses_in_flight);
  }
  return spec;
}

ScheduledDispatch read_dispatch(const Fields& dispatch) {
  return {&dispatch["program"].object.cast<const Program&>(),
          {dispatch.array<Address>("operand_starts"), dispatch.array<Address>("operand_ends")},
          dispatch.array<uint32_t>("dies"),
          dispatch.array<uint32_t>("order"),
          dispatch.flag("is_pooled"),
          dispatch.count("workgroups_per_cu"),
          dispatch.count("lanes_per_wave"),
          dispatch.size("l1_lds_bytes"),
          dispatch.real("flops_per_record"),
          dispatch.real("cycles_per_record"),
          std::nullopt};
}

py::dict stall_cycles(const DispatchCounters& counters) {
  using namespace py::literals;
  const auto cycles = [](double ticks) { return py::int_(py::float_(ticks / from_cycles(1))); };
  const Stalls& stalls = counters.stalls;
  return py::dict("data"_a = cycles(stalls.data), "memory_issue"_a = cycles(stalls.memory_issue),
                  "barrier"_a = cycles(stalls.barrier), "execution"_a = cycles(stalls.execution));
}

py::tuple busy_cycles(const DispatchCounters& counters) {
  const Busy& busy = counters.busy;
  constexpr double kTicks = from_cycles(1);
  return py::make_tuple(busy.matrix / kTicks, busy.vector / kTicks, busy.lds / kTicks,
                        busy.replay / kTicks);
}

py::array_t<uint64_t> rows_by_operand(const DispatchCounters& counters) {
  return py::array_t<uint64_t>(
      {counters.rows.size() / 2, size_t{2}, sizeof(Row) / sizeof(uint64_t)},
      reinterpret_cast<const uint64_t*>(counters.rows.data()));
}

}  // namespace

void register_sim(py::module_ module) {
  using namespace py::literals;
  py::class_<Observer>(module, "Observer");
  py::class_<DispatchCounters>(module, "Counters")
      .def_readonly("cycles", &DispatchCounters::cycles)
      .def_readonly("row_hits", &DispatchCounters::row_hits)
      .def_readonly("row_misses", &DispatchCounters::row_misses)
      .def_readonly("speed", &DispatchCounters::speed)
      .def_readonly("sampled", &DispatchCounters::sampled)
      .def_readonly("is_rough", &DispatchCounters::is_rough)
      .def_readonly("link_sectors", &DispatchCounters::link_sectors)
      .def_property_readonly("busy_cycles", busy_cycles)
      .def_property_readonly("rows", rows_by_operand)
      .def_property_readonly("stall_cycles", stall_cycles);

  module.def(
      "simulate",
      [](py::object machine, const Placement& placement, const py::tuple& dispatches,
         Progress& progress, bool timed, bool ideal_links, bool page_tables_with_data, bool unified,
         bool fast, bool waits_for_drift, uint32_t seed, Observer* observer) {
        const MachineSpec spec = read_machine({machine});
        std::vector<ScheduledDispatch> native;
        for (const py::handle dispatch : dispatches) {
          if (py::isinstance<py::int_>(dispatch)) {
            native.push_back(ScheduledDispatch(native.at(dispatch.cast<size_t>())));
            native.back().repeats = dispatch.cast<size_t>();
            continue;
          }
          native.push_back(read_dispatch({py::reinterpret_borrow<py::object>(dispatch)}));
        }
        const RunOptions options = {timed,   ideal_links, page_tables_with_data,
                                    unified, fast,        waits_for_drift,
                                    seed,    observer};
        return without_gil([&] { return simulate(spec, placement, native, options, progress); });
      },
      "machine"_a, "placement"_a, "dispatches"_a, "progress"_a, py::kw_only(), "timed"_a,
      "ideal_links"_a, "page_tables_with_data"_a, "unified"_a, "fast"_a, "waits_for_drift"_a,
      "seed"_a, "observer"_a);
  module.def("limit_vector_width", [](int widest) {
    vector_width = std::min(static_cast<VectorWidth>(widest), host_vector_width());
  });
}

}  // namespace numaloc
