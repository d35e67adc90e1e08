#pragma once

#include <string>
#include <string_view>

namespace numaloc::nvbit {

// The labels with which a launcher opens each line of a rank, each ended by a newline: "3: " from
// srun, "[1,3]<stdout>:" from mpirun, "[default3]:" from torchrun, "node3: " or "worker-3 | ".
// Timestamps, line numbers and tags without a digit are no such label.
std::string process_label(std::string_view prefix);

}  // namespace numaloc::nvbit
