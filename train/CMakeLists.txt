symgraph_layer(train LIBRARIES symgraph_deflate symgraph_json OpenMP::OpenMP_CXX)

# GCC vectorises its loop over rows only at -O3.
set_source_files_properties(data/resample.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
