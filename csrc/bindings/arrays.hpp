// NumPy arrays to and from spans and vectors.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <span>
#include <vector>

namespace numaloc {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::span<const T> to_span(const Array<T>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

// Hands the vector's memory to NumPy, with no copy.
template <class T>
py::array_t<T> to_array(std::vector<T>&& items) {
  auto* owned = new std::vector<T>(std::move(items));
  const py::capsule owner(owned, [](void* vector) { delete static_cast<std::vector<T>*>(vector); });
  return py::array_t<T>(static_cast<py::ssize_t>(owned->size()), owned->data(), owner);
}

// A read-only view that keeps `owner` alive.
template <class T>
py::array_t<T> to_view(const std::vector<T>& items, py::handle owner) {
  py::array_t<T> view(static_cast<py::ssize_t>(items.size()), items.data(), owner);
  view.attr("setflags")(py::arg("write") = false);
  return view;
}

// Runs `work`, which must not touch Python objects, with the GIL released.
template <class Work>
auto without_gil(Work&& work) {
  const py::gil_scoped_release released;
  return work();
}

}  // namespace numaloc
