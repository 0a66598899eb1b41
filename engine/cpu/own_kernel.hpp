#pragma once

// How our own float32 kernels become steps. A kernel is written as a function of a count of pieces (samples or rows)
// and of threads. With the whole batch and all threads it runs alone; with a few pieces and one thread, in a chain.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "symgraph/engine/cpu/epilogue_args.hpp"
#include "symgraph/engine/ir/program.hpp"

namespace symgraph::host {

struct Operand {
  View view;
  /// The floats from one piece to the next; see `Partition`.
  int64_t stride = 0;
};

struct OwnKernel {
  std::string name;
  int threads = 1;
  int64_t pieces = 1;
  int64_t fewest = 1;
  std::vector<Operand> reads;
  double flops = 0;
  /// See `Step`.
  std::string signature;
};

inline float* floats(const Call& call, size_t operand) { return static_cast<float*>(call.operands[operand]); }

/// A dense tensor whose pieces are the entries of its first axis.
inline Operand by_sample(const View& view) { return {view, view.elements() / view.shape[0]}; }

/// Only `run` and `scratch_bytes` of what `prepare` returns count.
void launch(Program& program, const OwnKernel& kernel, const std::vector<Operand>& writes,
            const std::function<Kernel(int64_t pieces, int threads)>& prepare);

/// A kernel that stores the rows of its result through `EpilogueArgs`, so that later work can be fused into it.
struct RowKernel {
  std::function<void(const Call&, const EpilogueArgs&)> run;
  size_t scratch_bytes = 0;
};

/// `result` is a whole buffer, with rows of that many columns.
void launch_rows(Program& program, OwnKernel kernel, const View& result, int64_t columns,
                 const std::optional<View>& bias, std::function<RowKernel(int64_t pieces, int threads)> prepare);

}  // namespace symgraph::host
