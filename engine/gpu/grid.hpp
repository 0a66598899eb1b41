#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/engine/ir/kernel.hpp"

namespace symgraph::grid {

inline constexpr int64_t block_threads = 256;

/// Some threads, and the arguments that they all get: the pointers, then the words.
struct Job {
  /// Where a pointer argument points: into an operand of the call or, if there is none, into its scratch memory.
  struct Pointer {
    int operand = -1;
    size_t scratch_offset = 0;
  };

  int64_t threads = 0;
  std::vector<Pointer> pointers;
  std::vector<uint64_t> words;

  int64_t blocks() const { return (threads + block_threads - 1) / block_threads; }
};

/// Where a kernel reports that it refuses its data: it stores `number` at `address`, unless another was there first.
struct Refusal {
  void* address = nullptr;
  int number = 0;
};

/// One launch, of one or more jobs that run the same source. That defines
///
///     struct Arguments { uint64_t word[N]; };
///     bool work(int64_t thread, const Arguments& a);  // false refuses the data
///
/// Sizes, strides and constants are arguments, so a source serves every shape and is compiled once.
struct Grid {
  std::string source;
  std::vector<Job> jobs;

  int64_t blocks() const;
  /// How many jobs the kernel's parameter has room for: a power of two, so that few programs have to be compiled.
  size_t capacity() const { return std::bit_ceil(jobs.size()); }
  /// The greatest capacity that CUDA allows for this source.
  size_t most_jobs() const;

  /// The whole CUDA program. Its kernel is called `run`, and has one parameter.
  std::string program() const;
  /// That parameter.
  std::vector<uint64_t> parameter(const Call& call, Refusal refusal) const;
};

/// Grids that run one after another.
struct Grids {
  std::vector<Grid> list;
  size_t scratch_bytes = 0;
};

/// A thread for each index.
Grid functor_grid(const FunctorCall& call, size_t operands);

}  // namespace symgraph::grid
