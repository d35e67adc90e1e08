#pragma once

#include "sim/dispatcher.hpp"
#include "sim/memory_system.hpp"

namespace numaloc::sim {

// Runs a dispatch with no timing. Resident workgroups take turns, and in its turn each stream of a
// workgroup runs to the end of a loop iteration or, outside a loop, to a wait.
void run_counted(const ScheduledDispatch& dispatch, Dispatcher& dispatcher, MemorySystem& memory);

}  // namespace numaloc::sim
