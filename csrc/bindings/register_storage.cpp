#include "bindings/arrays.hpp"
#include "readers/omniprobe/json_writer.hpp"
#include "trace/payload.hpp"

namespace numaloc {

void register_storage(py::module_ module) {
  module.attr("VERSION") = nloc::kVersion;
  module.def("encode_program", [](const Program& program, Progress& progress) {
    return py::bytes(without_gil([&] { return nloc::encode(program, progress); }));
  });
  module.def("decode_program", [](const py::bytes& payload, Progress& progress, uint32_t version) {
    const std::string_view bytes = payload;
    return without_gil([&] { return nloc::decode(bytes, progress, version); });
  });
  module.def("lane_address_range", &lane_address_range, py::call_guard<py::gil_scoped_release>());
  module.def("write_omniprobe_json", [](const Program& program, const std::string& kernel,
                                        uint64_t dispatch_id, const py::function& write,
                                        Progress& progress) {
    const auto sink = [&](std::string_view lines) {
      const py::gil_scoped_acquire held;
      write(py::bytes(lines));
    };
    without_gil([&] { write_omniprobe_json(program, kernel, dispatch_id, sink, progress); });
  });
}

}  // namespace numaloc
