symgraph_dependency(cli11 HEADER CLI/CLI.hpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(symgraph-cli ${sources})
set_target_properties(symgraph-cli PROPERTIES OUTPUT_NAME symgraph)
symgraph_compile_options(symgraph-cli)
target_include_directories(symgraph-cli PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(symgraph-cli PRIVATE SYMGRAPH_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(symgraph-cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(symgraph-cli PRIVATE symgraph symgraph_cli11 symgraph_fmt symgraph_json ${CMAKE_DL_LIBS})
