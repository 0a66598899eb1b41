set(left_out "^cuda/")
if(SYMGRAPH_CUDA)
  set(left_out "^cuda/|^gpu/absent")
  add_subdirectory(cuda)
endif()

symgraph_layer(engine EXCLUDE ${left_out}
  LIBRARIES DNNL::dnnl hwy::hwy hwy::hwy_contrib Eigen3::Eigen OpenMP::OpenMP_CXX)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_package(xbyak CONFIG REQUIRED)
  target_link_libraries(symgraph_engine PRIVATE xbyak::xbyak)
endif()
