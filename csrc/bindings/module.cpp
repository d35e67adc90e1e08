#include <pybind11/pybind11.h>

#include <system_error>

#include "bindings/buffers.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"

namespace py = pybind11;

namespace numaloc {

void register_trace(py::module_ module);
void register_placement(py::module_ module);
void register_sim(py::module_ module);
void register_capture(py::module_ module);
void register_reuse(py::module_ module);
void register_hypergraph(py::module_ module);
void register_footprint(py::module_ module);
void register_kernels(py::module_ module);
void register_readers(py::module_ module);
void register_recording(py::module_ module);
void register_omniprobe(py::module_ module);
void register_storage(py::module_ module);
void register_nvidia(py::module_ module);

namespace {

void raise(const char* name, const char* message) {
  // A message may quote bytes from a damaged file.
  py::set_error(py::module_::import("numaloc.errors").attr(name), to_str(message));
}

void translate_error(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const LimitError& limit) {
    raise("LimitError", limit.what());
  } catch (const InputError& input) {
    raise("InputError", input.what());
  } catch (const std::system_error& failed) {
    py::set_error(PyExc_OSError, py::make_tuple(failed.code().value(), failed.code().message()));
  } catch (const Cancelled&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  }
}

}  // namespace
}  // namespace numaloc

PYBIND11_MODULE(_core, module) {
  using namespace numaloc;
  py::register_local_exception_translator(translate_error);
  py::class_<Progress>(module, "Progress")
      .def(py::init<>())
      .def("advance", &Progress::advance, py::arg("units") = 0)
      .def("cancel", &Progress::cancel)
      .def_property_readonly("done", &Progress::done);

  register_trace(module.def_submodule("trace"));
  register_placement(module.def_submodule("placement"));
  register_sim(module.def_submodule("sim"));
  register_capture(module.def_submodule("capture"));
  register_reuse(module.def_submodule("reuse"));
  register_hypergraph(module.def_submodule("hypergraph"));
  register_footprint(module.def_submodule("footprint"));
  register_kernels(module.def_submodule("kernels"));
  register_readers(module.def_submodule("readers"));
  register_recording(module.def_submodule("recording"));
  register_omniprobe(module.def_submodule("omniprobe"));
  register_storage(module.def_submodule("storage"));
  register_nvidia(module.def_submodule("nvidia"));
}
