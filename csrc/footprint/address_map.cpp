#include "footprint/address_map.hpp"

namespace numaloc {
namespace {

void add_interval(Interval bytes, AddressColumns columns, std::span<uint64_t> row) {
  for (Address at = std::max(bytes.start, columns.origin); at < bytes.end;) {
    const uint64_t column = (at - columns.origin) / columns.width_bytes;
    if (column >= columns.count) return;
    const Address end = std::min(bytes.end, columns.origin + (column + 1) * columns.width_bytes);
    row[column] += end - at;
    at = end;
  }
}

}  // namespace

std::vector<uint64_t> bytes_by_bin_and_column(const AccessMap& map,
                                              std::span<const uint32_t> bin_of_workgroup,
                                              uint32_t bins, AddressColumns columns,
                                              Progress& progress) {
  if (columns.width_bytes == 0) throw InputError("a column must hold a byte at least");
  const ClassGroups bins_of_class(map, bin_of_workgroup, bins);
  std::vector<uint64_t> cells(size_t{bins} * columns.count);
  std::vector<uint32_t> classes_in_bin(bins);
  std::vector<Address> touched_since(bins);
  Address here = map.events().empty() ? 0 : map.events().front().address;
  map.sweep(
      progress,
      [&](uint32_t access_class, Use before, Use after) {
        if (before.touches() == after.touches()) return;
        for (const auto& share : bins_of_class[access_class]) {
          const size_t bin = share.group;
          if (after.touches()) {
            if (classes_in_bin[bin]++ == 0) touched_since[bin] = here;
          } else if (--classes_in_bin[bin] == 0) {
            add_interval({touched_since[bin], here}, columns,
                         std::span(cells).subspan(bin * columns.count, columns.count));
          }
        }
      },
      [&](Interval range) { here = range.end; });
  return cells;
}

}  // namespace numaloc
