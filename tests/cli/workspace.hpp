#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <string>
#include <symgraph/symgraph.hpp>

#include "symgraph/io/files/file.hpp"
#include "tests/support/program.hpp"

namespace symgraph::testing::cli {

using Catch::Matchers::ContainsSubstring;

/// A folder to run `symgraph` in. It starts with `dense.json`, which is relu(data * weight^T + bias), its weights in
/// `dense.params`, and an input in `in.npz`.
struct Workspace {
  Workspace() {
    write_file(folder / "dense.json", R"({"nodes": [
        {"op": "null", "name": "data", "inputs": []},
        {"op": "null", "name": "fc_weight", "inputs": []},
        {"op": "null", "name": "fc_bias", "inputs": []},
        {"op": "FullyConnected", "name": "fc", "attrs": {"num_hidden": "2"}, "inputs": [[0, 0, 0], [1, 0, 0], [2, 0, 0]]},
        {"op": "relu", "name": "act", "inputs": [[3, 0, 0]]}],
      "arg_nodes": [0, 1, 2], "heads": [[4, 0, 0]], "attrs": {"mxnet_version": ["int", 10901]}})");
    put("dense.params", {{"arg:fc_weight", Tensor::from<float>({2, 3}, {1, 2, 3, -1, -2, -3})},
                         {"arg:fc_bias", Tensor::from<float>({2}, {0.5, 1})}});
    put("in.npz", {{"data", Tensor::from<float>({1, 3}, {1, 10, 100})}});
  }

  void put(const std::string& file, const TensorMap& tensors) const { save_tensors(tensors, folder / file); }
  void put_graph(const std::string& file, const Symbol& graph) const { save(graph, folder / file); }
  TensorMap get(const std::string& file) const { return load_tensors(folder / file); }

  /// Returns standard output.
  std::string succeeds(const std::string& arguments) const {
    const ProgramResult result = run_program(folder, "symgraph " + arguments);
    CAPTURE(arguments, result.err);
    REQUIRE(result.status == 0);
    CHECK(result.err.empty());
    return result.out;
  }

  /// Checks that the command prints only its message, and writes no file.
  void fails(int status, const std::string& arguments, const std::string& message) const {
    const auto files = folder.count_files();
    const ProgramResult result = run_program(folder, "symgraph " + arguments);
    CAPTURE(arguments);
    CHECK(result.status == status);
    CHECK_THAT(result.err, ContainsSubstring(message));
    CHECK(result.out.empty());
    CHECK(folder.count_files() == files);
  }

  TemporaryFolder folder;
};

}  // namespace symgraph::testing::cli
