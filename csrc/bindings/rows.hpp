// Structs as NumPy rows. Registering one imports NumPy, which takes as long as reading half a
// gigabyte of log, so all of them wait for the first array.
#pragma once

#include <pybind11/numpy.h>

#include <string>
#include <type_traits>

namespace numaloc {

// `registration` holds PYBIND11_NUMPY_DTYPE lines. Call this while the module is imported.
void defer_rows(void (*registration)());
void register_deferred_rows();

// Makes Row's dtype an attribute of the module, which may have one such.
template <class Row>
void export_dtype(pybind11::module_& module, const std::string& name) {
  module.def("__getattr__", [name](const std::string& wanted) {
    if (wanted != name) throw pybind11::attribute_error(wanted);
    return pybind11::dtype::of<Row>();
  });
}

}  // namespace numaloc

// The base is pybind11's own descriptor, which any second argument but void selects.
template <class Row>
struct pybind11::detail::npy_format_descriptor<
    Row, std::enable_if_t<std::is_aggregate_v<Row> && !pybind11::detail::array_info<Row>::is_array>>
    : npy_format_descriptor<Row, int> {
  static pybind11::dtype dtype() {
    numaloc::register_deferred_rows();
    return npy_format_descriptor<Row, int>::dtype();
  }
};
