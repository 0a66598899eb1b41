#pragma once

#include <symgraph/symgraph.hpp>

namespace symgraph::cli {

/// The processes that mpirun started, or null if there is only this one. MPI is not even loaded then.
Communicator* launched_ranks();

}  // namespace symgraph::cli
