#include "bindings/arrays.hpp"
#include "bindings/buffers.hpp"
#include "readers/accelsim/reader.hpp"
#include "readers/cutracer/reader.hpp"
#include "readers/nvbit/reader.hpp"

namespace numaloc {
namespace {

template <class Reader>
void register_reader(py::module_& module, const char* name) {
  py::class_<Reader>(module, name)
      .def(py::init([](py::function wants) {
        return std::make_unique<Reader>([wants](uint64_t id, std::string_view kernel) {
          const py::gil_scoped_acquire held;
          return wants(id, to_str(kernel)).template cast<bool>();
        });
      }))
      .def("feed",
           [](Reader& reader, const py::buffer& lines) {
             const Bytes bytes(lines);
             without_gil([&] { reader.feed(bytes.text()); });
           })
      .def("finish", [](Reader& reader) { return without_gil([&] { return reader.finish(); }); })
      .def_readonly("damage", &Reader::damage);
}

}  // namespace

void register_nvidia(py::module_ module) {
  using sass::Header;
  using sass::ParsedDispatch;
  py::class_<Header>(module, "Header")
      .def_readonly("id", &Header::id)
      .def_property_readonly("kernel", [](const Header& header) { return to_str(header.kernel); })
      .def_readonly("sm_version", &Header::sm_version)
      .def_readonly("warps", &Header::warps)
      .def_readonly("registers", &Header::registers)
      .def_readonly("shared_bytes", &Header::shared_bytes);
  py::class_<ParsedDispatch>(module, "ParsedDispatch")
      .def_readonly("header", &ParsedDispatch::header)
      .def_readonly("program", &ParsedDispatch::program)
      .def_readonly("flops", &ParsedDispatch::flops)
      .def_readonly("dropped_lanes", &ParsedDispatch::dropped_lanes)
      .def_readonly("caveats", &ParsedDispatch::caveats);
  register_reader<accelsim::Reader>(module, "AccelSimReader");
  register_reader<cutracer::Reader>(module, "CuTracerReader");
  register_reader<nvbit::Reader>(module, "NvbitReader");
}

}  // namespace numaloc
