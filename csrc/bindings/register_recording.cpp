#include "bindings/arrays.hpp"
#include "readers/recording/assemble.hpp"
#include "readers/recording/batch.hpp"

namespace numaloc {
namespace {

using namespace py::literals;

// Converted once, for all of a trace's dispatches.
struct Named {
  std::vector<NamedRange> ranges;
};

Recording record_columns(const Array<Address>& addresses, const Array<int64_t>& offsets,
                         const std::array<Array<uint32_t>, 8>& columns, bool filter_lanes) {
  const auto column = [&](size_t at) {
    if (columns[at].size() != 1 && columns[at].size() != offsets.size() - 1) {
      throw py::value_error("a column needs one value, or one per record");
    }
    return to_span(columns[at]);
  };
  const Batch batch = {to_span(addresses), to_span(offsets), column(0), column(1), column(2),
                       column(3),          column(4),        column(5), column(6), column(7)};
  return without_gil([&] { return record_batch(batch, filter_lanes); });
}

}  // namespace

void register_recording(py::module_ module) {
  module.attr("DROP_REASONS") = py::make_tuple("lds", "scratch", "below_4gb", "outside", "phantom");

  py::class_<Named>(module, "NamedRanges").def(py::init<std::vector<NamedRange>>());

  py::class_<Assembly>(module, "Assembly")
      .def("take_program", [](Assembly& assembly) { return std::exchange(assembly.program, {}); })
      .def_readonly("dropped_lanes", &Assembly::dropped_lanes)
      .def_readonly("waves_per_workgroup", &Assembly::waves_per_workgroup)
      .def_property_readonly("doubtful_kept_records",
                             [](const Assembly& each) { return each.doubts.kept_records; })
      .def_property_readonly("doubtful_dropped_lanes",
                             [](const Assembly& each) { return each.doubts.dropped_lanes; })
      .def_readonly("waves", &Assembly::waves)
      .def_readonly("restarted_waves", &Assembly::restarted_waves)
      .def_readonly("wrapped_axis", &Assembly::wrapped_axis);

  py::class_<Recording>(module, "Recording")
      .def(py::init<>())
      .def(py::init(&record_columns), "addresses"_a, "offsets"_a, "columns"_a, "filter_lanes"_a)
      .def("copy", [](const Recording& recording) { return recording; })
      .def(
          "append",
          [](Recording& recording, Recording& later) {
            recording.append(std::exchange(later, {}));
          },
          py::call_guard<py::gil_scoped_release>())
      .def(
          "assemble",
          [](Recording& recording, bool filter_lanes, std::optional<Grid> grid, const Named& named,
             Progress& progress) {
            return assemble(std::exchange(recording, {}), {filter_lanes, grid, named.ranges},
                            progress);
          },
          "filter_lanes"_a, "grid"_a, "named"_a, "progress"_a,
          py::call_guard<py::gil_scoped_release>());
}

}  // namespace numaloc
