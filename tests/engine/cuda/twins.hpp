#pragma once

// Tests tagged [gpu] run on a GPU in symgraph-tests, and on the stand-in in symgraph-stand-in-tests.

#include "tests/support/check.hpp"

namespace testing {

inline void need_gpu() {
  if (sg::gpu_count() == 0) SKIP("there is no GPU");
}

inline void check_close(const sg::TensorMap& got, const sg::TensorMap& want, double tolerance) {
  REQUIRE(got.size() == want.size());
  for (const auto& [name, tensor] : want) {
    INFO(name);
    CHECK(difference(got.at(name), tensor) <= tolerance);
  }
}

/// One graph on both devices, with equal random parameters.
struct Twins {
  Twins(const sg::Symbol& graph, const sg::BindOptions& options)
      : cpu(sg::bind(graph, options)), gpu(sg::bind(graph, on_gpu(options))) {
    for (const auto& [name, parameter] : cpu.parameters()) {
      const double reach =
          parameter.shape().rank() < 2 ? 1 : std::sqrt(3.0 * parameter.shape()[0] / parameter.elements());
      parameter.copy_from(random(parameter.shape(), name.ends_with("_var") ? 0.5 : -reach, reach));
      gpu.parameters().at(name).copy_from(parameter);
    }
  }

  static sg::BindOptions on_gpu(sg::BindOptions options) {
    options.device = sg::gpu();
    return options;
  }

  /// Runs forward and, if gradients are wanted, backward, and compares all that they write.
  void check_step(const sg::TensorMap& inputs, double tolerance) {
    for (sg::Executor* net : {&cpu, &gpu}) {
      net->forward(inputs);
      if (!net->gradients().empty()) net->backward();
    }
    for (size_t i = 0; i < cpu.outputs().size(); ++i) {
      INFO("output " << i);
      CHECK(difference(gpu.outputs()[i], cpu.outputs()[i]) <= tolerance);
    }
    check_close(gpu.gradients(), cpu.gradients(), tolerance);
    check_close(gpu.parameters(), cpu.parameters(), tolerance);
  }

  /// A GPU runs the first step, records the second and replays the third.
  void check_steps(double tolerance) {
    for (int step = 0; step < 3; ++step) check_step(random_inputs(), tolerance);
  }

  sg::TensorMap random_inputs() const {
    sg::TensorMap inputs;
    for (const auto& [name, type] : cpu.inputs()) inputs.emplace(name, random(type.shape));
    return inputs;
  }

  /// The GPU's launches in a forward pass.
  std::vector<std::string> kernels() {
    const sg::TensorMap inputs = random_inputs();
    gpu.forward(inputs);
    std::vector<std::string> names;
    for (const sg::LaunchProfile& launch : gpu.profile([&] { gpu.forward(inputs); })) names.push_back(launch.kernel);
    return names;
  }

  sg::Executor cpu;
  sg::Executor gpu;
};

inline sg::BindOptions training(sg::ShapeMap inputs, sg::DType dtype = sg::DType::float32) {
  return {.inputs = std::move(inputs),
          .dtypes = {{"x", dtype}},
          .train = true,
          .gradients = {{"x", sg::GradientRequest::write}}};
}

}  // namespace testing
