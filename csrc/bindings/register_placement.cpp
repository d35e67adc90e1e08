#include "bindings/arrays.hpp"
#include "placement/placement.hpp"

namespace numaloc {

void register_placement(py::module_ module) {
  using namespace py::literals;
  PYBIND11_NUMPY_DTYPE(Region, start, first_home, rule, page_shift);
  module.attr("REGION") = py::dtype::of<Region>();
  module.attr("EVERYWHERE") = kEverywhere;

  py::class_<Placement>(module, "Placement")
      .def(py::init(
               [](uint32_t partitions, const Array<Region>& regions, const Array<uint8_t>& homes) {
                 return Placement(partitions, to_vector(regions), to_vector(homes));
               }),
           "partitions"_a, "regions"_a, "homes"_a)
      .def("homes", [](const Placement& placement, const Array<Address>& addresses) {
        std::vector<uint8_t> homes;
        for (const Address address : to_span(addresses)) {
          if (address >= kAddressLimit) throw py::value_error("an address of over 57 bits");
          homes.push_back(static_cast<uint8_t>(placement.home(address)));
        }
        return to_array(std::move(homes));
      });
}

}  // namespace numaloc
