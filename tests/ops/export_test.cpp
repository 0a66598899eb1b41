#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

// Hidden from ordinary runs; `./run mxnet-oracle --samples` calls it.
TEST_CASE("the operator samples are written out as models", "[.export]") {
  const char* root = std::getenv("SYMGRAPH_SAMPLES");
  REQUIRE(root != nullptr);
  for (int number = 0; const Sample& sample : all_samples()) {
    if (!sample.refusal.empty()) continue;
    const sg::Symbol graph = graph_of(sample);
    const std::string folder = fmt::format("{}/{}-{}", root, graph[0].op(), number++);
    sg::TensorMap inputs;
    for (const sg::Tensor& input : sample.inputs) {
      inputs.emplace(fmt::format("in{}", inputs.size()),
                     input.dtype() == sg::DType::float64 ? input.to(sg::DType::float32) : input);
    }
    REQUIRE(std::filesystem::create_directories(folder));
    sg::save(graph, folder + "/symbol.json");
    if (!inputs.empty()) sg::save_tensors(inputs, folder + "/inputs.npz");
    if (!sample.mxnet_difference.empty()) std::ofstream(folder + "/known-difference.txt") << sample.mxnet_difference;
  }
}

}  // namespace
}  // namespace testing
