// A Program as the bytes that a .nloc file compresses. docs/nloc.md gives the layout.
#pragma once

#include <string>
#include <string_view>

#include "support/progress.hpp"
#include "trace/program.hpp"

namespace numaloc::nloc {

inline constexpr uint32_t kVersion = 2;

std::string encode(const Program& program, Progress& progress);

// Takes any bytes: throws InputError unless they are a valid Program. Every row takes at least one
// byte, so memory is bounded by a constant times the payload's size.
Program decode(std::string_view payload, Progress& progress, uint32_t version = kVersion);

}  // namespace numaloc::nloc
