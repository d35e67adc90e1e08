#include "bindings/arrays.hpp"
#include "reuse/profiler.hpp"

namespace numaloc {

void register_reuse(py::module_ module) {
  using namespace py::literals;
  using namespace reuse;
  using LevelSpec = std::tuple<std::vector<uint64_t>, uint64_t, bool>;

  py::class_<Profiler, sim::Observer>(module, "Profiler")
      .def(py::init([](const std::vector<LevelSpec>& specs) {
             std::vector<LevelProfiler> levels;
             for (const auto& [cache_lines, exact_lookups, with_optimal] : specs) {
               levels.emplace_back(cache_lines, exact_lookups, with_optimal);
             }
             return Profiler(std::move(levels));
           }),
           "levels"_a)
      .def(
          "tallies",
          [](const Profiler& profiler, size_t dispatch, size_t level) {
            py::list rows;
            for (const Tally& each : profiler.dispatches().at(dispatch).at(level)) {
              std::vector<std::pair<uint64_t, uint64_t>> reuses;
              for (const auto [lines, lookups] : each.reuses) reuses.emplace_back(lines, lookups);
              rows.append(py::make_tuple(each.followed, each.compulsory, each.capacity,
                                         each.conflict, each.optimal, reuses));
            }
            return rows;
          },
          "dispatch"_a, "level"_a);
}

}  // namespace numaloc
