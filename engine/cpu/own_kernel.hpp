#pragma once

// How our own float32 kernels become steps. Each is written for any number of pieces and threads, which gives both the
// kernel that runs alone and the part that runs in a chain.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "symgraph/engine/cpu/epilogue_args.hpp"
#include "symgraph/engine/ir/program.hpp"

namespace symgraph::host {

struct Operand {
  View view;
  /// The floats from one piece to the next; see `Division`.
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

/// A kernel that hands the rows of its result to an outlet, and so can take on an epilogue.
struct RowKernel {
  std::function<void(const Call&, const Outlet&)> run;
  size_t scratch_bytes = 0;
};

/// `result` is a whole buffer, with rows of that many columns.
void launch_rows(Program& program, OwnKernel kernel, const View& result, int64_t columns,
                 const std::optional<View>& bias, std::function<RowKernel(int64_t pieces, int threads)> prepare);

}  // namespace symgraph::host
