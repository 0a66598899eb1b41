set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 REQUIRED COMPONENTS CXX)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${SYMGRAPH_INCLUDE_DIR}/symgraph/parallel SYMBOLIC)

# Shared, since the command loads it only under mpirun: MPI's libraries are slow to load.
add_library(symgraph_mpi SHARED mpi.cpp)
add_library(symgraph::mpi ALIAS symgraph_mpi)
symgraph_compile_options(symgraph_mpi)
target_link_libraries(symgraph_mpi PRIVATE MPI::MPI_CXX INTERFACE symgraph)
