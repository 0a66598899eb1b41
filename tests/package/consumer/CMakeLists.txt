# A project of a user's, which has its own fmt and nlohmann_json. SYMGRAPH_GIT_URL makes it build symgraph itself.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(fmt CONFIG REQUIRED)
if(SYMGRAPH_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(symgraph GIT_REPOSITORY ${SYMGRAPH_GIT_URL} GIT_TAG ${SYMGRAPH_GIT_TAG})
  FetchContent_MakeAvailable(symgraph)
else()
  find_package(symgraph 0.1 REQUIRED)
endif()
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE symgraph::symgraph fmt::fmt nlohmann_json::nlohmann_json)
