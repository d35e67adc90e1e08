cmake_minimum_required(VERSION 3.20...4.0)
project(numaloc LANGUAGES CXX)

option(NUMALOC_WERROR "Treat compiler warnings as errors" OFF)
set(NUMALOC_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${NUMALOC_WERROR})
add_compile_options(-Wall -Wextra -Wshadow)
set(binding_optimization -O1)
if(NUMALOC_SANITIZE)
  set(binding_optimization -O0)
  set(sanitizers -fsanitize=${NUMALOC_SANITIZE} -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -O1 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
endif()

find_package(Threads REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS csrc/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/csrc/bindings/")
add_library(numaloc_core STATIC ${core_sources})
target_include_directories(numaloc_core PUBLIC csrc)
target_link_libraries(numaloc_core PUBLIC Threads::Threads)
# g++ packs neighbouring counters into vectors, whose loads then wait for the narrower stores.
target_compile_options(numaloc_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>)
# Fused multiplications round differently, and a result must not depend on the host.
target_compile_options(numaloc_core PRIVATE -ffp-contract=off)
target_precompile_headers(numaloc_core PRIVATE <algorithm> <array> <functional> <map> <memory>
  <numeric> <optional> <span> <stdexcept> <string> <unordered_map> <vector>)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
# The bindings hold no hot loop, and most of their compile time is pybind11's own templates.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
target_compile_options(_core PRIVATE ${binding_optimization})
target_link_libraries(_core PRIVATE numaloc_core)
install(TARGETS _core DESTINATION numaloc)
