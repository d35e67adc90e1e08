#include "bindings/arrays.hpp"
#include "bindings/buffers.hpp"
#include "readers/omniprobe/file_scan.hpp"

namespace numaloc {
namespace {

using namespace omniprobe;
using namespace py::literals;

using Wants = std::optional<py::function>;

// `wants` must outlive the options.
ScanOptions options_for(const Wants& wants, ScanPath path = ScanPath::kFastest) {
  ScanOptions options = {path};
  if (wants) {
    options.wants = [&wants](const DispatchKey& key) {
      const py::gil_scoped_acquire held;
      return (*wants)(key.first, to_str(key.second)).cast<bool>();
    };
  }
  return options;
}

Log scan_buffer(const py::buffer& buffer, const Wants& wants, ScanPath path) {
  const Bytes bytes(buffer);
  return without_gil([&] { return scan(bytes.text(), options_for(wants, path)); });
}

std::pair<Log, uint64_t> scan_file_window(int descriptor, uint64_t file_bytes, uint64_t start,
                                          uint64_t end, const Wants& wants) {
  return without_gil(
      [&] { return scan_window(descriptor, file_bytes, start, end, options_for(wants)); });
}

// A window is appended sooner than the GIL would come back from a thread that is running Python.
void append_log(Log& log, Log& later) {
  constexpr uint64_t kSmallLogRecords = 1 << 17;
  const auto append = [&] { log.append(std::exchange(later, {})); };
  later.json_records < kSmallLogRecords ? append() : without_gil(append);
}

py::list take_dispatches(Log& log) {
  py::list taken;
  for (auto& [key, recording] : std::exchange(log.dispatches, {})) {
    taken.append(py::make_tuple(key.first, to_str(key.second), std::move(recording)));
  }
  return taken;
}

}  // namespace

void register_omniprobe(py::module_ module) {
  py::enum_<ScanPath>(module, "ScanPath")
      .value("FASTEST", ScanPath::kFastest)
      .value("AVX2", ScanPath::kAvx2)
      .value("PORTABLE", ScanPath::kPortable)
      .value("GENERAL", ScanPath::kGeneral);

  py::class_<Log>(module, "Log")
      .def(py::init<>())
      .def("append", &append_log)
      .def("close", &Log::close)
      .def("take_dispatches", &take_dispatches)
      .def_readonly("damage", &Log::damage)
      .def_readonly("refusal", &Log::refusal)
      .def_readonly("lines", &Log::lines)
      .def_readonly("json_records", &Log::json_records)
      .def_readonly("rows", &Log::rows)
      .def(py::pickle([](const Log& log) { return py::bytes(serialise(log)); },
                      [](const py::bytes& bytes) { return deserialise(std::string_view(bytes)); }));

  module.attr("NEARBY_BYTES") = kNearbyBytes;
  module.attr("SEARCH_BYTES") = kSearchBytes;
  module.def("scan", &scan_buffer, "text"_a, "wants"_a = py::none(), "path"_a = ScanPath::kFastest);
  module.def("scan_window", &scan_file_window);
  module.def("find_cut", [](const py::buffer& text) { return find_cut(Bytes(text).text()); });
}

}  // namespace numaloc
