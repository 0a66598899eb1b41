cmake_minimum_required(VERSION 3.25)
project(symgraph VERSION 0.1.0 DESCRIPTION "A symbolic graph engine" LANGUAGES CXX)

option(SYMGRAPH_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SYMGRAPH_PROGRAMS "Build the command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(SYMGRAPH_CUDA "Build the GPU back end" OFF)
option(SYMGRAPH_FETCH "Fetch the pinned libraries, rather than look for installed ones" ON)
option(SYMGRAPH_INSTALL "Add the rules that install the package" ${PROJECT_IS_TOP_LEVEL})
option(SYMGRAPH_WERROR "Treat warnings as errors" OFF)
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_SHARED_LIBS "Build a shared library rather than a static one" ON)
endif()

# Within a project that names no build type, this holds for symgraph's folders alone.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(SYMGRAPH_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile for; later ones use the last one's PTX")
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
if(SYMGRAPH_SANITIZE)
  include(cmake/Sanitizers.cmake)
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
symgraph_dependency(fmt HEADER fmt/format.h LIBRARIES fmt)
symgraph_dependency(json HEADER nlohmann/json.hpp)

# Each layer uses only those before it.
foreach(layer IN ITEMS engine graph ops autograd registry executor io train)
  add_subdirectory(${layer})
endforeach()

symgraph_add_libraries()

# SYMGRAPH_MPI and SYMGRAPH_PYTHON are no option(), so that ./run can tell a user's OFF from the default.
if(SYMGRAPH_MPI)
  add_subdirectory(parallel)
endif()

# The tests drive the programs.
if(SYMGRAPH_PROGRAMS OR SYMGRAPH_TESTS)
  add_subdirectory(cli)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(SYMGRAPH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SYMGRAPH_PYTHON)
  add_subdirectory(python)
endif()
if(SYMGRAPH_INSTALL)
  include(cmake/Package.cmake)
endif()
