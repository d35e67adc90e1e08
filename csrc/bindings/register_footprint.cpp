#include <numeric>

#include "bindings/arrays.hpp"
#include "footprint/chunks.hpp"
#include "footprint/conflicts.hpp"
#include "footprint/handoffs.hpp"
#include "footprint/kernels.hpp"
#include "footprint/locality.hpp"
#include "footprint/pair_matrix.hpp"
#include "footprint/patterns.hpp"
#include "footprint/ranges.hpp"
#include "footprint/relocation.hpp"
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

py::tuple to_tuple(const Footprint& each) {
  return py::make_tuple(each.least_bytes, each.most_bytes, each.workgroups, each.histogram);
}

py::tuple to_tuple(const SharerCounts& counts) {
  return py::make_tuple(to_tuple(counts.reads), to_tuple(counts.writes), counts.sharers);
}

py::tuple to_tuple(const LocalBytes& bytes) {
  return py::make_tuple(bytes.requested, bytes.local, bytes.pinned);
}

py::tuple to_tuple(const SubgroupTotals& totals) {
  return py::make_tuple(totals.size_bytes, totals.split_bytes, totals.oversized_bytes, totals.axes,
                        totals.partitions);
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
  PYBIND11_NUMPY_DTYPE(Toucher, workgroup, site);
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
  module.def("touchers_of", [](const Program& program, Address byte, Progress& progress) {
    return array_from([&] { return touchers_of(program, byte, progress); });
  });
  module.def("relocate", [](const Program& program, const py::list& rows, Progress& progress) {
    using Row = std::tuple<Address, Address, Address, decltype(Move::strides_bytes)>;
    std::vector<Move> moves;
    for (const auto& [start, end, new_start, strides] : rows.cast<std::vector<Row>>()) {
      for (const auto& each : strides) {
        if (each[0] == 0) throw py::value_error("an old stride is 0");
      }
      moves.push_back({{start, end}, new_start, strides});
    }
    return without_gil([&] { return relocate(program, moves, progress); });
  });
  py::class_<AccessPatterns>(module, "AccessPatterns")
      .def(py::init([](const Program& program, const Array<Interval>& operands, Progress& progress,
                       const Array<uint8_t>& roles) {
             return without_gil([&] {
               return AccessPatterns(program, to_span(operands), progress, to_span(roles));
             });
           }),
           py::keep_alive<1, 2>())
      .def("lane_runs", &AccessPatterns::lane_runs)
      .def("fingerprints", &AccessPatterns::fingerprints, ReleaseGil())
      .def("map", &AccessPatterns::map, ReleaseGil());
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
      .def("moved", [](const AccessMap& map,
                       Address shift) { return pass_over(map, [&] { return map.moved(shift); }); })
      .def("bytes_by_workgroup",
           [](const AccessMap& map) { return to_array(bytes_by_workgroup(map)); })
      .def("count_sharers",
           [](const AccessMap& map, Progress& progress) {
             return to_tuple(pass_over(map, [&] { return count_sharers(map, progress); }));
           })
      .def("first_conflict", &first_conflict, ReleaseGil())
      .def("count_groups",
           [](const AccessMap& map, const Array<uint32_t>& groups, uint32_t num_groups,
              Progress& progress) {
             const GroupCounts counts = pass_over(
                 map, [&] { return count_groups(map, to_span(groups), num_groups, progress); });
             return py::make_tuple(counts.read_only, counts.written);
           })
      .def("shared_ranges",
           [](const AccessMap& map, Progress& progress) {
             return array_from([&] { return shared_ranges(map, progress); });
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
             return to_tuple(pass_over(map, [&] {
               return measure_locality(map, to_span(partitions), placement, progress);
             }));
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

py::tuple study_operand(const AccessMap& exact, const AccessMap& chunked, const Program& program,
                        const Array<uint64_t>& work, const Array<uint32_t>& partitions,
                        const Placement& placement, double balance_slack, size_t max_subgroups,
                        size_t max_members, Progress& progress) {
  if (program.num_workgroups() != chunked.num_workgroups() ||
      to_span(work).size() != chunked.num_workgroups()) {
    throw py::value_error("the map is of another dispatch");
  }
  const ScheduledProgram scheduled = {program, to_span(work), to_span(partitions)};
  SharerCounts counts;
  std::vector<Subgroup> subgroups;
  SubgroupTotals totals;
  std::vector<std::vector<uint32_t>> members;
  LocalBytes local;
  without_gil([&] {
    counts = count_sharers(chunked, progress);
    local = measure_locality(exact, scheduled.partition_of_workgroup, placement, progress);
    if (counts.sharers.upper_bound(1) == counts.sharers.end()) return;
    subgroups = find_subgroups(chunked, scheduled, progress);
    const auto all_work =
        static_cast<double>(std::reduce(scheduled.work.begin(), scheduled.work.end()));
    totals = total_subgroups(subgroups, balance_slack * all_work / placement.partitions());
    const auto listed = std::span(subgroups).first(std::min(subgroups.size(), max_subgroups));
    members = list_members(chunked, listed, max_members, progress);
  });
  py::tuple ids(members.size());
  for (size_t subgroup = 0; subgroup < members.size(); ++subgroup) {
    py::tuple row(members[subgroup].size());
    for (size_t at = 0; at < members[subgroup].size(); ++at) {
      row[at] = program.workgroup_ids()[members[subgroup][at]];
    }
    ids[subgroup] = row;
  }
  return py::make_tuple(to_tuple(counts), to_array(std::move(subgroups)), to_tuple(totals), ids,
                        to_tuple(local));
}

void register_summaries(py::module_& module) {
  module.def("study_operand", &study_operand);
  module.def("joint_footprints", [](const std::vector<Array<WorkgroupBytes>>& operands) {
    std::vector<std::span<const WorkgroupBytes>> rows;
    for (const auto& each : operands) rows.push_back(to_span(each));
    const auto [reads, writes] = joint_footprints(rows);
    return py::make_tuple(to_tuple(reads), to_tuple(writes));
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
  register_summaries(module);
  register_handoffs(module);
}

}  // namespace numaloc
