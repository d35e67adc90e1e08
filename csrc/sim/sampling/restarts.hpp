// How the simulation takes up each workgroup that a skip leaves at work.
#pragma once

#include "sim/sampling/skip.hpp"

namespace numaloc::sim {

std::vector<TimedRun::Restart> restarts_after(const Skip& skip);

}  // namespace numaloc::sim
