cmake_minimum_required(VERSION 3.25)
project(symgraph VERSION 0.1.0 DESCRIPTION "A symbolic graph engine" LANGUAGES CXX)

option(SYMGRAPH_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SYMGRAPH_PROGRAMS "Build the command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(SYMGRAPH_CUDA "Build the GPU back end" OFF)
option(SYMGRAPH_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(SYMGRAPH_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile for; later ones use the last one's PTX")
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
endif()

include(cmake/CondaRuntime.cmake)
include(cmake/Layers.cmake)

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(dnnl 3 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)

add_library(symgraph)
add_library(symgraph::symgraph ALIAS symgraph)
target_compile_features(symgraph PUBLIC cxx_std_20)
target_include_directories(symgraph PUBLIC ${SYMGRAPH_INCLUDE_DIR})
target_link_directories(symgraph PUBLIC ${SYMGRAPH_RUNTIME_DIR})

# Each layer uses only those before it.
foreach(layer IN ITEMS engine graph ops autograd executor io train)
  add_subdirectory(${layer})
endforeach()

# Training on several machines. This is no option(), so that ./run can tell a user's OFF from the default.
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
