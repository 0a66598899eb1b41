// What the real NVRTC can check without a GPU.

#include <set>

#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/cuda/nvrtc.hpp"
#include "symgraph/engine/gpu/formula_grids.hpp"
#include "symgraph/engine/gpu/plans.hpp"
#include "symgraph/executor/runtime/model.hpp"
#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Program;
using sg::View;
using Sources = std::set<std::string>;

/// Runs on the CPU with a GPU's own functors, and notes their programs.
class Recorder final : public sg::host::CpuBackend {
 public:
  explicit Recorder(Sources* functors) : CpuBackend({.threads = 1}), functors_(functors) {}

  sg::Kernel for_each(sg::FunctorCall call, size_t operands) const override {
    functors_->insert(sg::grid::functor_grid(call, operands).program());
    return CpuBackend::for_each(std::move(call), operands);
  }
  View gather(Program& program, const View& data, const View& indices) const override {
    return sg::grid::gather(program, data, indices);
  }
  View scatter_add(Program& program, const View& values, const View& indices, int64_t extent) const override {
    return sg::grid::scatter_add(program, values, indices, extent);
  }
  std::optional<View> pool_gradient(Program& program, const sg::PoolingSpec& spec, const View& gradient,
                                    const View& data) const override {
    return sg::grid::pool_gradient(program, spec, gradient, data);
  }
  /// The CPU sorts signed integers, so the top bit of a GPU's keys is flipped.
  View sort(Program& program, const View& keys, bool descending, int64_t count) const override {
    const sg::Expr unsigned_keys = sg::grid::sort_keys(program, keys, descending);
    return CpuBackend::sort(program, program.map(unsigned_keys + -0x1p63, DType::int64), false, count);
  }

 private:
  Sources* functors_;
};

void check_compiles(const Sources& sources, std::initializer_list<int> architectures) {
  REQUIRE(!sources.empty());
  for (const std::string& source : sources) {
    for (const int architecture : architectures) {
      std::string cubin;
      CHECK(error_of([&] { cubin = sg::cuda::cubin_of(source, architecture); }) == "no error");
      CHECK(cubin.starts_with("\177ELF"));
    }
  }
}

TEST_CASE("CUDA compiles every primitive and conversion for sm_80 and sm_90", "[cuda]") {
  using Kind = sg::Instruction::Kind;
  Sources sources;
  for (const DType dtype : {DType::float32, DType::float64, DType::int64}) {
    sg::Formula formula{{3}};
    const auto view = [&](DType stored) {
      return sg::View::dense(static_cast<int>(formula.code.size()), stored, {3}, {0});
    };
    const int x = formula.emit_load(view(dtype));
    for (size_t i = 0; i < sg::primitives.size(); ++i) {
      if (sg::primitives.at(i).domain == (dtype == DType::int64 ? sg::Domain::real : sg::Domain::integer)) continue;
      formula.results.push_back(
          {formula.emit({Kind::compute, dtype, static_cast<sg::Primitive>(i), {x, x, x}}), view(dtype)});
    }
    for (const DType stored : sg::all_dtypes) {
      const int widened =
          formula.emit({.kind = Kind::convert, .dtype = dtype, .arguments = {formula.emit_load(view(stored)), -1, -1}});
      formula.results.push_back(
          {formula.emit({.kind = Kind::convert, .dtype = stored, .arguments = {widened, -1, -1}}), view(stored)});
    }
    sources.insert(sg::grid::formula_grids(formula).list[0].program());
  }
  check_compiles(sources, {80, 90});
}

TEST_CASE("CUDA compiles the functors of every operator sample", "[cuda]") {
  Sources functors;
  for (const Sample& sample : all_samples()) {
    if (!sample.refusal.empty()) continue;
    for (const DType dtype : {DType::float32, DType::float64}) {
      sg::BindOptions options{.train = true};
      for (const sg::Tensor& input : sample.inputs) {
        options.parameters.emplace("in" + std::to_string(options.parameters.size()),
                                   input.to(input.dtype() == DType::float64 ? dtype : input.dtype()).clone());
      }
      sg::bind_to(std::make_unique<Recorder>(&functors), graph_of(sample), options).forward();
    }
  }
  check_compiles(functors, {80});
}

}  // namespace
}  // namespace testing
