#pragma once

#include <cstddef>
#include <span>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// The processes that train together; `mpi()` in <symgraph/parallel/mpi.hpp> gives those of `mpirun`.
/// Every rank makes the same calls in the same order, one at a time, but not always from the same thread.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// This process's number, from 0.
  virtual int rank() const = 0;
  /// How many processes there are.
  virtual int ranks() const = 0;
  /// How many ranks, this one included, may run on this one's cores.
  virtual int ranks_sharing_cores() const = 0;

  /// Replaces each value by its sum over the ranks, which all get the same bits.
  virtual void sum(std::span<float> values) = 0;
  virtual void sum(std::span<double> values) = 0;
  /// Replaces the bytes by rank 0's.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
};

}  // namespace SYMGRAPH_API symgraph
