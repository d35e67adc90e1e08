#include "bindings/rows.hpp"

#include <vector>

namespace numaloc {
namespace {

std::vector<void (*)()> deferred;

}  // namespace

void defer_rows(void (*registration)()) { deferred.push_back(registration); }

void register_deferred_rows() {
  static pybind11::gil_safe_call_once_and_store<bool> registered;
  registered.call_once_and_store_result([] {
    for (const auto registration : deferred) registration();
    return true;
  });
}

}  // namespace numaloc
