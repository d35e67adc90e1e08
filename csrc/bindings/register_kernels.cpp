#include "bindings/arrays.hpp"
#include "footprint/address_map.hpp"
#include "footprint/kernels.hpp"
#include "footprint/segments.hpp"

namespace numaloc {

void register_kernels(py::module_ module) {
  module.def("segment", [](const Array<Address>& addresses, const Array<int64_t>& offsets) {
    auto columns =
        without_gil([&] { return segment_records(to_span(addresses), to_span(offsets)); });
    return py::make_tuple(to_array(std::move(columns.record)), to_array(std::move(columns.base)),
                          to_array(std::move(columns.stride_bytes)),
                          to_array(std::move(columns.count)));
  });
  module.def("dominant_stride", [](const Array<Address>& addresses) {
    Progress unwatched;
    return without_gil([&] { return dominant_stride(to_vector(addresses), unwatched); });
  });
  module.def(
      "merge", [](const Array<Address>& starts, const Array<Address>& ends, uint64_t gap_bytes) {
        auto merged =
            without_gil([&] { return merge_columns({to_span(starts), to_span(ends)}, gap_bytes); });
        return py::make_tuple(to_array(std::move(merged[0])), to_array(std::move(merged[1])));
      });
  module.def("overlap", [](const Array<Address>& a_starts, const Array<Address>& a_ends,
                           const Array<Address>& b_starts, const Array<Address>& b_ends) {
    return without_gil([&] {
      return overlap_bytes({to_span(a_starts), to_span(a_ends)},
                           {to_span(b_starts), to_span(b_ends)});
    });
  });
  module.def("bytes_by_bin_and_column",
             [](const AccessMap& map, const Array<uint32_t>& bin_of_workgroup, uint32_t bins,
                Address origin, uint64_t width_bytes, uint32_t columns, Progress& progress) {
               return to_array(without_gil([&] {
                 return bytes_by_bin_and_column(map, to_span(bin_of_workgroup), bins,
                                                {origin, width_bytes, columns}, progress);
               }));
             });
}

}  // namespace numaloc
