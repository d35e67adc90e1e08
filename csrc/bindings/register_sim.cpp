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

// Reads the attributes of a Python object.
struct Fields {
  py::object object;

  explicit operator bool() const { return !object.is_none(); }
  Fields operator[](const char* name) const { return {object.attr(name)}; }
  uint32_t count(const char* name) const { return object.attr(name).cast<uint32_t>(); }
  uint64_t size(const char* name) const { return object.attr(name).cast<uint64_t>(); }
  double real(const char* name) const { return object.attr(name).cast<double>(); }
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

CacheSpec read_cache(const Fields& cache, uint32_t line_bytes) {
  return {cache.size("size_bytes") / line_bytes,
          cache.count("ways"),
          cache.count("latency_cycles"),
          cache.real("bytes_per_cycle") / line_bytes,
          cache.count("misses_in_flight"),
          cache.flag("hashed"),
          cache.flag("flushed")};
}

MemorySpec read_memory(const Fields& machine) {
  const Fields memory = machine["memory"];
  const uint32_t line_bytes = machine.count("line_bytes"), channels = memory.count("channels");
  const double bytes_per_cycle =
      memory.real("bytes_per_second") * memory.real("efficiency") / machine.real("clock_hz");
  return {bytes_per_cycle / line_bytes / channels / machine.count("partitions"),
          channels,
          memory.count("channel_interleave_bytes") / line_bytes,
          memory.count("banks"),
          memory.count("row_bytes") / line_bytes,
          memory.count("row_hit_cycles"),
          memory.count("row_miss_cycles"),
          memory.count("bank_busy_cycles")};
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
  constexpr double kUnlimited = std::numeric_limits<double>::infinity();
  const uint32_t ways = tlb.count("ways");
  return {tlb.shift("page_bytes"),
          {tlb.size("l1_entries"), ways, 0, kUnlimited, misses_in_flight, true},
          {tlb.size("l2_entries"), ways, tlb.count("l2_latency_cycles"), kUnlimited,
           tlb.count("walkers"), true},
          tlb.count("walk_cycles")};
}

MachineSpec read_machine(const Fields& machine) {
  const uint32_t line_bytes = machine.count("line_bytes");
  const Fields cu = machine["cu"];
  const std::string side = machine["l2"].text("side");
  MachineSpec spec;
  spec.dies = machine.count("dies");
  spec.partitions = machine.count("partitions");
  spec.cus_per_die = machine.count("cus_per_die");
  spec.line_shift = machine.shift("line_bytes");
  spec.workgroup_start_cycles = machine.count("workgroup_start_cycles");
  spec.launch_cycles = machine.count("launch_cycles");
  spec.cu = {cu.count("simds"), cu.real("matrix_flops_per_cycle"),
             cu.real("vector_lanes_per_cycle"), cu.real("lds_lanes_per_cycle"),
             cu.count("sparse_line_cycles")};
  spec.l1 = read_cache(machine["l1"], line_bytes);
  if (const Fields scalar = machine["scalar_l1"]) {
    spec.scalar_l1 = read_cache(scalar, line_bytes);
    spec.cus_per_scalar_l1 = scalar.count("shared_by_cus");
  }
  spec.l2 = read_cache(machine["l2"], line_bytes);
  spec.l2_side =
      side == "home" ? L2Side::kHome : (side == "both" ? L2Side::kBoth : L2Side::kRequester);
  if (const Fields llc = machine["llc"]) {
    spec.llc = read_cache(llc, line_bytes);
    spec.llc_writes_through = llc.flag("write_through");
  }
  spec.memory = read_memory(machine);
  spec.link = read_link(machine);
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
          dispatch.count("workgroups_per_cu"),
          dispatch.count("lanes_per_wave"),
          dispatch.real("flops_per_record"),
          dispatch.real("cycles_per_record")};
}

py::dict stall_cycles(const DispatchCounters& counters) {
  using namespace py::literals;
  const auto cycles = [](double ticks) { return py::int_(py::float_(ticks / from_cycles(1))); };
  const Stalls& stalls = counters.stalls;
  return py::dict("data"_a = cycles(stalls.data), "memory_issue"_a = cycles(stalls.memory_issue),
                  "barrier"_a = cycles(stalls.barrier), "execution"_a = cycles(stalls.execution));
}

py::array_t<uint64_t> operand_rows(const DispatchCounters& counters) {
  return py::array_t<uint64_t>(
      {counters.operands.size(), sizeof(OperandCounters) / sizeof(uint64_t)},
      reinterpret_cast<const uint64_t*>(counters.operands.data()));
}

}  // namespace

void register_sim(py::module_ module) {
  using namespace py::literals;
  py::class_<Observer>(module, "Observer");
  py::class_<DispatchCounters>(module, "Counters")
      .def_readonly("cycles", &DispatchCounters::cycles)
      .def_readonly("row_hits", &DispatchCounters::row_hits)
      .def_readonly("row_misses", &DispatchCounters::row_misses)
      .def_readonly("link_lines", &DispatchCounters::link_lines)
      .def_property_readonly("operands", operand_rows)
      .def_property_readonly("stall_cycles", stall_cycles);

  module.def(
      "simulate",
      [](py::object machine, const Placement& placement, const py::tuple& dispatches,
         Progress& progress, bool timed, bool ideal_links, bool page_tables_with_data,
         Observer* observer) {
        const MachineSpec spec = read_machine({machine});
        std::vector<ScheduledDispatch> native;
        for (const py::handle dispatch : dispatches) {
          native.push_back(read_dispatch({py::reinterpret_borrow<py::object>(dispatch)}));
        }
        const RunOptions options = {timed, ideal_links, page_tables_with_data, observer};
        return without_gil([&] { return simulate(spec, placement, native, options, progress); });
      },
      "machine"_a, "placement"_a, "dispatches"_a, "progress"_a, py::kw_only(), "timed"_a,
      "ideal_links"_a, "page_tables_with_data"_a, "observer"_a);
  module.def("limit_vector_width", [](int widest) {
    vector_width = std::min(static_cast<VectorWidth>(widest), host_vector_width());
  });
}

}  // namespace numaloc
