#include "bindings/arrays.hpp"
#include "capture/dispatch_log.hpp"

namespace numaloc {
namespace {

using namespace py::literals;

template <class T>
std::vector<Term<T>> to_terms(const std::vector<Array<T>>& arrays, py::ssize_t rows,
                              std::span<const uint32_t> shape) {
  std::vector<Term<T>> terms;
  for (const Array<T>& array : arrays) {
    bool fits = array.ndim() == std::ssize(shape) + 1;
    fits = fits && (array.shape(0) == 1 || array.shape(0) == rows);
    Term<T> term{array.data(), 1, 0, fits && array.shape(0) == 1};
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const py::ssize_t extent = array.shape(static_cast<py::ssize_t>(axis) + 1);
      if (extent == 1) continue;
      fits = extent == shape[axis];
      term.size *= shape[axis];
      term.axes |= uint64_t{1} << axis;
    }
    if (!fits) throw py::value_error("a term must broadcast to [workgroup, *shape]");
    terms.push_back(term);
  }
  return terms;
}

py::array_t<int64_t> log_access(DispatchLog& log, const Array<int64_t>& workgroups,
                                uint32_t lane_map, const std::vector<Array<int64_t>>& addresses,
                                const std::vector<Array<bool>>& masks, const Array<int64_t>& trips,
                                const Array<int64_t>& steps_bytes) {
  const auto& shape = log.mapper().lane_map(lane_map).shape;
  const Terms terms{to_terms(addresses, workgroups.size(), shape),
                    to_terms(masks, workgroups.size(), shape)};
  const auto ids = to_span(workgroups);
  const Iterations iterations{to_span(trips), to_span(steps_bytes)};
  return to_array(without_gil([&] { return log.access(ids, lane_map, terms, iterations); }));
}

uint32_t add_lane_map(DispatchLog& log, std::vector<uint32_t> shape, const Array<int32_t>& elements,
                      uint32_t element_bytes, uint32_t site, uint32_t narrow_site) {
  if (elements.ndim() != 4 || elements.size() == 0) {
    throw py::value_error("elements must be [wave, instruction, lane, vector]");
  }
  const auto extent = [&](py::ssize_t axis) { return static_cast<uint32_t>(elements.shape(axis)); };
  return log.mapper().add_lane_map({std::move(shape), extent(0), extent(1), extent(2), extent(3),
                                    to_vector(elements), element_bytes, site, narrow_site});
}

}  // namespace

void register_capture(py::module_ module) {
  py::class_<DispatchLog>(module, "DispatchLog")
      .def(py::init<ProgramBuilder&, const Grid&, uint32_t>(), "builder"_a, "grid"_a, "waves"_a,
           py::keep_alive<1, 2>())
      .def_property_readonly("unrolled_ops", &DispatchLog::unrolled_ops)
      .def("add_lane_map", &add_lane_map, "shape"_a, "elements"_a, "element_bytes"_a, "site"_a,
           "narrow_site"_a)
      .def("access", &log_access, "workgroups"_a, "lane_map"_a, "addresses"_a, "masks"_a,
           "trips"_a = py::tuple(), "steps_bytes"_a = py::tuple())
      .def("begin_loop",
           [](DispatchLog& log, const Array<int64_t>& workgroups, const Array<int64_t>& trips) {
             log.begin_loop(to_span(workgroups), to_span(trips));
           })
      .def("end_loop", [](DispatchLog& log,
                          const Array<int64_t>& workgroups) { log.end_loop(to_span(workgroups)); })
      .def("append", [](DispatchLog& log, const Array<int64_t>& workgroups,
                        const Array<Op>& ops) { log.append(to_span(workgroups), to_span(ops)); })
      .def("retire", [](DispatchLog& log, const Array<int64_t>& workgroups) {
        const auto ids = to_span(workgroups);
        without_gil([&] { log.retire(ids); });
      });
}

}  // namespace numaloc
