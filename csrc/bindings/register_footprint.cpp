#include "bindings/arrays.hpp"
#include "footprint/chunks.hpp"
#include "footprint/forms.hpp"
#include "footprint/handoffs.hpp"
#include "footprint/kernels.hpp"
#include "footprint/locality.hpp"
#include "footprint/pair_matrix.hpp"
#include "footprint/ranges.hpp"
#include "footprint/sharers.hpp"
#include "footprint/subgroups.hpp"

namespace numaloc {
namespace {

using ReleaseGil = py::call_guard<py::gil_scoped_release>;
using Map = std::shared_ptr<AccessMap>;

// One of the arrays that `work` returns, computed without the GIL.
template <class Work>
auto array_from(Work&& work) {
  return to_array(without_gil(work));
}

// A pass over a small map is shorter than the wait to get the GIL back, and most maps are small.
template <class Work>
auto pass_over(const AccessMap& map, Work&& work) {
  constexpr size_t kSmallMapItems = 8192;
  return map.events().size() + map.num_workgroups() < kSmallMapItems ? work() : without_gil(work);
}

struct WorkgroupBytes {
  uint64_t read_bytes, written_bytes, touched_bytes;
  Address start, end;
};

std::vector<WorkgroupBytes> bytes_by_workgroup(const AccessMap& map) {
  std::vector<WorkgroupBytes> rows(map.num_workgroups());
  for (size_t index = 0; index < map.teams().size(); ++index) {
    const AccessMap::Team& team = map.teams()[index];
    for (const uint32_t member : map.members(index)) {
      rows[member] = {team.read_bytes, team.written_bytes, team.touched_bytes, team.bounds.start,
                      team.bounds.end};
    }
  }
  return rows;
}

void register_rows(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Interval, start, end);
  PYBIND11_NUMPY_DTYPE(WorkgroupBytes, read_bytes, written_bytes, touched_bytes, start, end);
  PYBIND11_NUMPY_DTYPE(SharedRange, start, end, sharers);
  PYBIND11_NUMPY_DTYPE(Subgroup, size_bytes, first_byte, work, workgroups, axes, partitions);
  PYBIND11_NUMPY_DTYPE(FirstTouch, page, workgroup);
  PYBIND11_NUMPY_DTYPE(Transfer, producer, consumer, size_bytes);
  PYBIND11_NUMPY_DTYPE(Chunk, start, end, stride_bytes, workgroup, is_write);
  PYBIND11_NUMPY_DTYPE(WaveStride, wave, records, intra_lane_stride_bytes);
  PYBIND11_NUMPY_DTYPE(LaneStride, stride_bytes, segments, lanes);
  PYBIND11_NUMPY_DTYPE(Overlap, read_bytes, written_bytes);
  module.attr("INTERVAL") = py::dtype::of<Interval>();
  module.attr("MIN_PAGE_SHIFT") = kMinPageShift;
}

void register_program_passes(py::module_& module) {
  module.def("site_ranges", [](const Program& program, uint64_t hole_bytes, Progress& progress) {
    py::list by_site;
    for (auto& ranges : without_gil([&] { return site_ranges(program, hole_bytes, progress); })) {
      by_site.append(to_array(std::move(ranges)));
    }
    return by_site;
  });
  module.def("touched_bounds", [](const Program& program, const Array<Interval>& regions,
                                  Progress& progress) {
    return array_from([&] { return touched_bounds(program, to_span(regions), progress); });
  });
  module.def("total_subgroups", [](const Array<Subgroup>& subgroups, double max_work) {
    const SubgroupTotals totals = total_subgroups(to_span(subgroups), max_work);
    return std::tuple(totals.size_bytes, totals.split_bytes, totals.oversized_bytes, totals.axes,
                      totals.partitions);
  });
  module.def("count_records", [](const Program& program) {
    return array_from([&] { return count_records(program); });
  });
  module.def("find_chunks", [](const Program& program, uint32_t workgroup, uint64_t gap_bytes,
                               bool close_with_stride, Progress& progress) {
    if (workgroup >= program.num_workgroups()) throw py::index_error();
    auto found = without_gil(
        [&] { return find_chunks(program, workgroup, {gap_bytes, close_with_stride}, progress); });
    return py::make_tuple(to_array(std::move(found.waves)), to_array(std::move(found.strides)),
                          to_array(std::move(found.chunks)));
  });
  module.def("all_chunks", [](const Program& program, uint64_t gap_bytes, bool close_with_stride,
                              Progress& progress) {
    return array_from(
        [&] { return all_chunks(program, {gap_bytes, close_with_stride}, progress); });
  });
  py::class_<OperandForms>(module, "OperandForms")
      .def(
          py::init([](const Program& program, const Array<Interval>& operands, Progress& progress) {
            return without_gil([&] { return OperandForms(program, to_span(operands), progress); });
          }),
          py::keep_alive<1, 2>())
      .def("map", &OperandForms::map, ReleaseGil());
}

void register_sharing(py::class_<AccessMap, Map>& access_map) {
  access_map
      .def(py::init([](const Array<Address>& starts, const Array<Address>& ends,
                       const Array<uint32_t>& owners, const Array<bool>& is_write,
                       size_t num_owners, Address low, Address high, Progress& progress) {
        return without_gil([&] {
          return map_columns({to_span(starts), to_span(ends)}, to_span(owners), to_span(is_write),
                             num_owners, {low, high}, progress);
        });
      }))
      .def("bytes_by_workgroup",
           [](const AccessMap& map) { return to_array(bytes_by_workgroup(map)); })
      .def("count_sharers",
           [](const AccessMap& map, Progress& progress) {
             SharerCounts counts = pass_over(map, [&] { return count_sharers(map, progress); });
             const auto fields = [](const Footprint& each) {
               return std::tuple(each.least_bytes, each.most_bytes, each.workgroups,
                                 each.histogram);
             };
             return std::tuple(fields(counts.reads), fields(counts.writes), counts.sharers);
           })
      .def("shared_ranges",
           [](const AccessMap& map, Progress& progress) {
             return array_from([&] { return shared_ranges(map, progress); });
           })
      .def("find_subgroups",
           [](const AccessMap& map, const Program& program, const Array<uint64_t>& work,
              const Array<uint32_t>& partitions, Progress& progress) {
             if (program.num_workgroups() != map.num_workgroups() ||
                 to_span(work).size() != map.num_workgroups()) {
               throw py::value_error("the map is of another dispatch");
             }
             const Launch launch = {program, to_span(work), to_span(partitions)};
             return to_array(pass_over(map, [&] { return find_subgroups(map, launch, progress); }));
           })
      .def("list_sharers",
           [](const AccessMap& map, const Array<Address>& bytes, Progress& progress) {
             return to_array(
                 pass_over(map, [&] { return list_sharers(map, to_span(bytes), progress); }));
           })
      .def("overlap_with",
           [](const AccessMap& map, uint32_t reference, Progress& progress) {
             return array_from([&] { return overlap_with(map, reference, progress); });
           })
      .def("add_shared_bytes",
           [](const AccessMap& map, const Array<uint32_t>& bin_of_workgroup,
              py::array_t<uint64_t, py::array::c_style>& matrix, Progress& progress) {
             if (matrix.ndim() != 2 || matrix.shape(0) != matrix.shape(1)) {
               throw py::value_error("the matrix must be square");
             }
             const auto bins = static_cast<uint32_t>(matrix.shape(0));
             const std::span cells(matrix.mutable_data(), size_t{bins} * bins);
             without_gil(
                 [&] { add_shared_bytes(map, to_span(bin_of_workgroup), bins, cells, progress); });
           });
}

void register_locality(py::class_<AccessMap, Map>& access_map) {
  access_map
      .def("measure_locality",
           [](const AccessMap& map, const Array<uint32_t>& partitions, const Placement& placement,
              Progress& progress) {
             const LocalBytes bytes = pass_over(map, [&] {
               return measure_locality(map, to_span(partitions), placement, progress);
             });
             return std::tuple(bytes.requested, bytes.local, bytes.pinned);
           })
      .def("page_demand",
           [](const AccessMap& map, const Array<uint32_t>& groups, uint32_t num_groups,
              uint32_t page_shift, Progress& progress) {
             PageDemand demand = without_gil([&] {
               return page_demand(map, to_span(groups), num_groups, page_shift, progress);
             });
             return py::make_tuple(to_array(std::move(demand.pages)),
                                   to_array(std::move(demand.requested_bytes)),
                                   to_array(std::move(demand.written)));
           })
      .def("first_touches", [](const AccessMap& map, const Array<uint64_t>& ranks,
                               uint32_t page_shift, Progress& progress) {
        return array_from([&] { return first_touches(map, to_span(ranks), page_shift, progress); });
      });
}

void register_handoffs(py::module_& module) {
  py::class_<Handoff>(module, "Handoff")
      .def_readonly("producer_dispatch", &Handoff::producer_dispatch)
      .def_readonly("size_bytes", &Handoff::size_bytes)
      .def("summarise",
           [](const Handoff& handoff, const Array<uint32_t>& producer_partitions,
              const Array<uint32_t>& consumer_partitions) -> py::object {
             if (handoff.pairs.empty()) return py::none();
             const HandoffSummary summary = without_gil([&] {
               return summarise(handoff, to_span(producer_partitions),
                                to_span(consumer_partitions));
             });
             return py::make_tuple(summary.fan_in, summary.fan_out, summary.same_partition);
           })
      .def("workgroup_pairs", [](const Handoff& handoff, size_t limit) {
        return array_from([&] { return workgroup_pairs(handoff, limit); });
      });
  py::class_<Exchange>(module, "Exchange").def(py::init([](const Map& map, Progress& progress) {
    return pass_over(*map, [&] { return Exchange(map, progress); });
  }));
  py::class_<WriteHistory>(module, "WriteHistory")
      .def(py::init<>())
      .def("handoffs", &WriteHistory::handoffs, ReleaseGil())
      .def("record_writes", &WriteHistory::record_writes, ReleaseGil());
}

}  // namespace

void register_footprint(py::module_ module) {
  register_rows(module);
  py::class_<AccessMap, Map> access_map(module, "AccessMap");
  register_sharing(access_map);
  register_locality(access_map);
  register_program_passes(module);
  register_handoffs(module);
}

}  // namespace numaloc
