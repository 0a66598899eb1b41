symgraph_dependency(cli11 HEADER CLI/CLI.hpp)

# The reference shows each operator's function as its header declares it.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ../ops/*.hpp ../autograd/*.hpp)
set(embedded "")
foreach(header IN LISTS headers)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(APPEND embedded "{\"${header}\", R\"hpp(${text})hpp\"},\n")
endforeach()
file(CONFIGURE OUTPUT operator_headers.text CONTENT "@embedded@" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(symgraph_cli OBJECT ${sources})
symgraph_compile_options(symgraph_cli)
symgraph_unity_build(symgraph_cli)
target_include_directories(symgraph_cli PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(symgraph_cli PRIVATE SYMGRAPH_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(symgraph_cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(symgraph_cli PRIVATE symgraph_cli11 symgraph_fmt symgraph_json ${CMAKE_DL_LIBS})

add_executable(symgraph-cli)
set_target_properties(symgraph-cli PROPERTIES OUTPUT_NAME symgraph)
target_link_libraries(symgraph-cli PRIVATE symgraph symgraph_cli)
