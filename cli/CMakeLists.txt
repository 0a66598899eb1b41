symgraph_dependency(cli11 HEADER CLI/CLI.hpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(symgraph_cli OBJECT ${sources})
symgraph_compile_options(symgraph_cli)
target_include_directories(symgraph_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(symgraph_cli PRIVATE SYMGRAPH_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(symgraph_cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(symgraph_cli PRIVATE symgraph_cli11 symgraph_fmt symgraph_json ${CMAKE_DL_LIBS})

add_executable(symgraph-cli)
set_target_properties(symgraph-cli PROPERTIES OUTPUT_NAME symgraph)
target_link_libraries(symgraph-cli PRIVATE symgraph symgraph_cli)
