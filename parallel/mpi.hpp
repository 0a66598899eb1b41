#pragma once

#include "symgraph/train/communicator.hpp"

namespace SYMGRAPH_API symgraph {

/// The processes that `mpirun` started, or without it, this one alone. Link with `symgraph::mpi`.
///
/// The first call initialises MPI, unless the program has, with MPI_THREAD_SERIALIZED or more. A rank that exits with
/// an error or is killed ends the whole job; one that just leaves early makes the others throw.
Communicator& mpi();

}  // namespace SYMGRAPH_API symgraph
