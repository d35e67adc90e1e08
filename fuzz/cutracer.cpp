#include "nvidia.hpp"
#include "readers/cutracer/reader.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  numaloc::fuzz::check_reader<numaloc::cutracer::Reader>({data, size});
  return 0;
}
