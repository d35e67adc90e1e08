// A Program as the lines that Omniprobe's AddressLogger prints in JSON mode.
#pragma once

#include <functional>
#include <string_view>

#include "support/progress.hpp"
#include "trace/program.hpp"

namespace numaloc {

// The lowest and the highest lane address of a program that has a record.
std::array<Address, 2> lane_address_range(const Program& program);

// Hands `sink` whole lines, about a megabyte at a time, and advances `progress` by records.
// `kernel` is written as it is, as Omniprobe does.
void write_omniprobe_json(const Program& program, std::string_view kernel, uint64_t dispatch_id,
                          const std::function<void(std::string_view)>& sink, Progress& progress);

}  // namespace numaloc
