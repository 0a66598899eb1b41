add_executable(symgraph-serving serving.cpp)
symgraph_compile_options(symgraph-serving)
target_link_libraries(symgraph-serving PRIVATE symgraph symgraph_fmt)
