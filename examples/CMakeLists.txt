# The examples spend their time in the library.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_executable(fashion-mnist fashion_mnist.cpp dataset.cpp)
symgraph_client_options(fashion-mnist)
target_link_libraries(fashion-mnist PRIVATE symgraph)

add_executable(ssd ssd/ssd.cpp ssd/scenes.cpp ssd/precision.cpp ssd/picture.cpp)
symgraph_client_options(ssd)
symgraph_unity_build(ssd)
target_link_libraries(ssd PRIVATE symgraph symgraph_miniz)

add_executable(gpt2 gpt2/gpt2.cpp gpt2/model.cpp gpt2/tokenizer.cpp)
symgraph_client_options(gpt2)
symgraph_unity_build(gpt2)
target_link_libraries(gpt2 PRIVATE symgraph symgraph_json)

# An example of one file, NAME.cpp, makes the program NAME with hyphens for underscores.
function(symgraph_example name)
  string(REPLACE _ - program ${name})
  add_executable(${program} ${name}.cpp)
  symgraph_client_options(${program})
  target_link_libraries(${program} PRIVATE symgraph)
endfunction()

symgraph_example(custom_operator)
symgraph_example(fine_tune)
symgraph_example(fine_tune_onnx)
symgraph_example(gan)
symgraph_example(lstm)
symgraph_example(pendulum)
symgraph_example(serve)
symgraph_example(transformer)
if(SYMGRAPH_MPI)
  symgraph_example(data_parallel)
  target_link_libraries(data-parallel PRIVATE symgraph::mpi)
endif()
