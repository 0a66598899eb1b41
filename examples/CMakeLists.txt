add_executable(fashion-mnist fashion_mnist.cpp dataset.cpp)
symgraph_compile_options(fashion-mnist)
target_link_libraries(fashion-mnist PRIVATE symgraph)

add_executable(ssd ssd/ssd.cpp ssd/scenes.cpp ssd/precision.cpp ssd/picture.cpp)
symgraph_compile_options(ssd)
target_link_libraries(ssd PRIVATE symgraph miniz::miniz)

# An example of one file, NAME.cpp, makes the program NAME with hyphens for underscores.
function(symgraph_example name)
  string(REPLACE _ - program ${name})
  add_executable(${program} ${name}.cpp)
  symgraph_compile_options(${program})
  target_link_libraries(${program} PRIVATE symgraph)
endfunction()

symgraph_example(custom_operator)
symgraph_example(fine_tune)
symgraph_example(gan)
symgraph_example(lstm)
symgraph_example(serve)
symgraph_example(transformer)
