add_compile_options($<$<CONFIG:Release>:-O1>)

add_executable(symgraph-serving serving.cpp)
symgraph_compile_options(symgraph-serving)
target_link_libraries(symgraph-serving PRIVATE symgraph symgraph_fmt)

add_executable(symgraph-scale scale.cpp)
symgraph_compile_options(symgraph-scale)
target_link_libraries(symgraph-scale PRIVATE symgraph symgraph_fmt)

add_executable(symgraph-recurrent recurrent.cpp)
symgraph_compile_options(symgraph-recurrent)
target_link_libraries(symgraph-recurrent PRIVATE symgraph symgraph_fmt)

add_executable(symgraph-language language.cpp ../examples/gpt2/model.cpp)
symgraph_compile_options(symgraph-language)
target_include_directories(symgraph-language PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(symgraph-language PRIVATE symgraph symgraph_fmt symgraph_json)
