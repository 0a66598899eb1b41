file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(libraries symgraph_internal symgraph_fmt symgraph_json symgraph_maps symgraph_deflate symgraph_miniz)

# Every build knows these sources, so that they are linted. Only one with sanitizers has libFuzzer to link them with.
add_library(symgraph_fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
symgraph_compile_options(symgraph_fuzz_targets)
symgraph_unity_build(symgraph_fuzz_targets)
target_include_directories(symgraph_fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(symgraph_fuzz_targets PRIVATE ${libraries})

if(SYMGRAPH_SANITIZE MATCHES "address")
  add_executable(symgraph-fuzz $<TARGET_OBJECTS:symgraph_fuzz_targets>)
  target_link_libraries(symgraph-fuzz PRIVATE ${libraries})
  target_link_options(symgraph-fuzz PRIVATE -fsanitize=fuzzer)
endif()
