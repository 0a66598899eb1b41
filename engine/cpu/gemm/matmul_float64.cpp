#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/system/threads.hpp"

namespace symgraph::host {

View CpuBackend::matmul_float64(Program& program, const View& a, const View& b) const {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();
  const int64_t all_rows = a.elements() / depth;
  const int64_t rows = all_rows / (b.elements() / (depth * columns));
  const double flops = 2.0 * static_cast<double>(a.elements()) * static_cast<double>(columns);

  const auto run = [=, workers = threads_for(flops, threads_)](const Call& call) {
    const auto* lhs = static_cast<const double*>(call.operands[0]);
    const auto* rhs = static_cast<const double*>(call.operands[1]);
    auto* product = static_cast<double*>(call.operands[2]);
    parallel_ranges(workers, all_rows, [&](int /*worker*/, int64_t row, int64_t end) {
      while (row < end) {
        const int64_t count = std::min(end - row, rows - row % rows);
        Eigen::Map<Matrix>(product + row * columns, count, columns).noalias() =
            Eigen::Map<const Matrix>(lhs + row * depth, count, depth) *
            Eigen::Map<const Matrix>(rhs + row / rows * depth * columns, depth, columns);
        row += count;
      }
    });
  };
  Shape shape = a.shape;
  shape.back() = columns;
  View product = program.allocate(DType::float64, shape);
  program.launch({"matmul eigen", run, 0, flops}, {program.dense(a), program.dense(b)}, {product});
  return product;
}

}  // namespace symgraph::host
