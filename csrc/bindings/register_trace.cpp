#include "bindings/arrays.hpp"
#include "trace/program_builder.hpp"

namespace numaloc {
namespace {

using namespace py::literals;

// Calls visit(name, member) for each array of Columns.
template <class Visit>
void for_each_column(Visit&& visit) {
  visit("streams", &Columns::streams);
  visit("ops", &Columns::ops);
  visit("tables", &Columns::tables);
  visit("sites", &Columns::sites);
  visit("works", &Columns::works);
  visit("tile_starts", &Columns::tile_starts);
  visit("tile_records", &Columns::tile_records);
  visit("shape_starts", &Columns::shape_starts);
  visit("runs", &Columns::runs);
}

py::dict columns_of(const py::object& program) {
  const Columns& columns = program.cast<const Program&>().columns();
  py::dict named;
  for_each_column(
      [&](const char* name, auto member) { named[name] = to_view(columns.*member, program); });
  return named;
}

Program program_from(const Grid& grid, const py::dict& named) {
  Columns columns;
  columns.grid = grid;
  for_each_column([&]<class T>(const char* name, std::vector<T> Columns::* member) {
    columns.*member = to_vector(named[name].cast<Array<T>>());
  });
  return without_gil([&] { return Program(std::move(columns)); });
}

bool have_same_columns(const Program& one, const Program& other) {
  const Columns &ours = one.columns(), &theirs = other.columns();
  bool same = ours.grid == theirs.grid;
  const auto bytes = []<class T>(const std::vector<T>& column) {
    return std::string_view(reinterpret_cast<const char*>(column.data()),
                            column.size() * sizeof(T));
  };
  for_each_column([&](const char*, auto member) {
    same = same && (&one == &other || bytes(ours.*member) == bytes(theirs.*member));
  });
  return same;
}

uint32_t add_site(ProgramBuilder& builder, uint8_t operation, uint32_t width_bytes, uint32_t line,
                  uint32_t column, bool scalar, uint8_t cache_policy, uint8_t eviction,
                  uint8_t scope, uint8_t ordering, uint8_t atomic_kind, uint8_t polled,
                  uint8_t result_used, uint8_t to_lds, uint8_t same_value) {
  return builder.add_site({line, column, width_bytes, Operation{operation}, false, scalar,
                           CachePolicy{cache_policy}, Eviction{eviction}, Scope{scope},
                           Ordering{ordering}, AtomicKind{atomic_kind}, Known{polled},
                           Known{result_used}, Known{to_lds}, Known{same_value}});
}

uint32_t add_work(ProgramBuilder& builder, uint64_t matrix_flops, uint32_t vector, uint32_t lds,
                  uint32_t transcendental, uint32_t spills, uint32_t lds_bytes, uint8_t matrix_type,
                  uint8_t matrix_kind, uint8_t serial) {
  return builder.add_work({matrix_flops, vector, lds, transcendental, spills, lds_bytes,
                           MatrixType{matrix_type}, MatrixKind{matrix_kind}, Known{serial}});
}

py::tuple add_tiles(ProgramBuilder& builder, const Array<int64_t>& addresses,
                    const Array<bool>& active) {
  if (addresses.ndim() != 4 || active.size() != addresses.size() ||
      addresses.shape(3) > kMaxLanes) {
    throw py::value_error("addresses and active must be [tile, wave, instruction, lane <= 64]");
  }
  std::vector<uint32_t> tiles(addresses.shape(0));
  std::vector<int64_t> bases(tiles.size());
  const int64_t* address = addresses.data();
  const bool* is_active = active.data();
  const auto waves = addresses.shape(1), instructions = addresses.shape(2);
  const auto lanes = addresses.shape(3);
  without_gil([&] {
    std::vector<TileRecord> records;
    for (size_t tile = 0; tile < tiles.size(); ++tile) {
      records.clear();
      for (py::ssize_t record = 0; record < waves * instructions; ++record) {
        Address kept[kMaxLanes];
        size_t count = 0;
        for (py::ssize_t lane = 0; lane < lanes; ++lane, ++address, ++is_active) {
          kept[count] = static_cast<Address>(*address);
          count += *is_active;
        }
        if (count == 0) continue;
        if (records.empty()) bases[tile] = static_cast<int64_t>(kept[0]);
        records.push_back({static_cast<int64_t>(kept[0] - static_cast<Address>(bases[tile])),
                           builder.add_shape(std::span<const Address>(kept, count)),
                           static_cast<uint32_t>(record / instructions)});
      }
      tiles[tile] = records.empty() ? kEmptyTile : builder.add_tile(records);
    }
  });
  return py::make_tuple(to_array(std::move(tiles)), to_array(std::move(bases)));
}

void append_ops(ProgramBuilder& builder, const Array<uint32_t>& workgroups, uint32_t first_wave,
                uint32_t num_waves, const Array<Op>& ops) {
  if (workgroups.ndim() != 2 || workgroups.shape(1) != 3 || ops.ndim() != 2 ||
      ops.shape(0) != workgroups.shape(0)) {
    throw py::value_error("workgroups must be [n, 3] and ops [n, k]");
  }
  const auto coordinates = to_span(workgroups);
  const auto all_ops = to_span(ops);
  const auto ops_each = static_cast<size_t>(ops.shape(1));
  without_gil([&] {
    for (size_t row = 0; 3 * row < coordinates.size(); ++row) {
      const uint32_t* xyz = &coordinates[3 * row];
      builder.append(builder.stream({xyz[0], xyz[1], xyz[2]}, first_wave, num_waves),
                     all_ops.subspan(row * ops_each, ops_each));
    }
  });
}

void register_program_rows(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Run, offset_bytes, stride_bytes, count);
  PYBIND11_NUMPY_DTYPE(TileRecord, offset_bytes, shape, wave);
  PYBIND11_NUMPY_DTYPE(Site, line, column, width_bytes, operation, width_inferred, scalar,
                       cache_policy, eviction, scope, ordering, atomic_kind, polled, result_used,
                       to_lds, same_value);
  PYBIND11_NUMPY_DTYPE(Work, matrix_flops, vector_instructions, lds_instructions,
                       transcendental_instructions, spill_instructions, lds_bytes, matrix_type,
                       matrix_kind, serial, reserved);
  PYBIND11_NUMPY_DTYPE(Op, address, step_bytes, kind, argument, site, table);
  PYBIND11_NUMPY_DTYPE(Stream, x, y, z, first_op, num_ops, first_wave, num_waves, observed_die);
  module.attr("OP") = py::dtype::of<Op>();
  module.attr("NO_TABLE") = kNoTable;
  module.attr("UNKNOWN_DIE") = kUnknownDie;
  module.attr("ADDRESS_LIMIT") = kAddressLimit;
}

}  // namespace

void register_trace(py::module_ module) {
  register_program_rows(module);

  py::class_<Program>(module, "Program")
      .def(py::init(&program_from), "grid"_a, "columns"_a)
      .def_property_readonly("grid",
                             [](const Program& program) {
                               const Grid& grid = program.columns().grid;
                               return py::make_tuple(grid[0], grid[1], grid[2]);
                             })
      .def_property_readonly("columns", &columns_of)
      .def("equals", &have_same_columns)
      .def_property_readonly("num_records", &Program::num_records)
      .def_property_readonly("workgroup_ids",
                             [](const py::object& self) {
                               return to_view(self.cast<const Program&>().workgroup_ids(), self);
                             })
      .def_property_readonly("records_by_workgroup",
                             [](const py::object& self) {
                               return to_view(self.cast<const Program&>().records_by_workgroup(),
                                              self);
                             })
      .def(py::pickle(
          [](const py::object& self) {
            return py::make_tuple(self.attr("grid"), columns_of(self));
          },
          [](const py::tuple& state) { return program_from(state[0].cast<Grid>(), state[1]); }));

  py::class_<ProgramBuilder>(module, "ProgramBuilder")
      .def(py::init<>())
      .def("add_site", &add_site, "operation"_a, "width_bytes"_a, "line"_a = 0, "column"_a = 0,
           "scalar"_a = false, "cache_policy"_a = 0, "eviction"_a = 0, "scope"_a = 0,
           "ordering"_a = 0, "atomic_kind"_a = 0, "polled"_a = 0, "result_used"_a = 0,
           "to_lds"_a = 0, "same_value"_a = 0)
      .def("add_work", &add_work, "matrix_flops"_a = 0, "vector_instructions"_a = 0,
           "lds_instructions"_a = 0, "transcendental_instructions"_a = 0,
           "spill_instructions"_a = 0, "lds_bytes"_a = 0, "matrix_type"_a = 0, "matrix_kind"_a = 0,
           "serial"_a = 0)
      .def("add_table",
           [](ProgramBuilder& builder, const Array<int64_t>& offsets_bytes) {
             return builder.add_table(to_span(offsets_bytes));
           })
      .def("add_tiles", &add_tiles, "addresses"_a, "active"_a)
      .def("append", &append_ops, "workgroups"_a, "first_wave"_a, "num_waves"_a, "ops"_a)
      .def(
          "finish",
          [](ProgramBuilder& builder, std::optional<Grid> grid, bool assume_waits,
             bool fold_loops) {
            return std::exchange(builder, {}).finish({grid, assume_waits, fold_loops});
          },
          "grid"_a = py::none(), "assume_waits"_a = false, "fold_loops"_a = true,
          py::call_guard<py::gil_scoped_release>());
}

}  // namespace numaloc
