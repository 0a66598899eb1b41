#include "tests/cli/workspace.hpp"
#include "tests/support/read_file.hpp"

namespace symgraph::testing::cli {
namespace {

using Values = std::vector<double>;

const std::string run_dense = "run dense.json --params dense.params --inputs in.npz --out out.npz";

TEST_CASE_METHOD(Workspace, "run writes the outputs", "[cli]") {
  for (const char* options : {"", " --no-optimize", " --no-pass fuse --no-pass simplify --threads 1 --device cpu"}) {
    CHECK(succeeds(run_dense + options).empty());
    const TensorMap outputs = get("out.npz");
    REQUIRE(outputs.size() == 1);
    CHECK(outputs.at("output0").type() == TensorType{{1, 2}, DType::float32});
    CHECK(outputs.at("output0").to_vector<double>() == Values{321.5, 0});
  }
}

TEST_CASE_METHOD(Workspace, "run writes the gradient of every floating-point argument", "[cli]") {
  succeeds(run_dense + " --train --grads grads.npz");
  CHECK(get("grads.npz").at("fc_bias").to_vector<double>() == Values{1, 0});

  put("heads.npz", {{"output0", Tensor::from<float>({1, 2}, {2, 7})}});
  succeeds(run_dense + " --head-grads heads.npz --grads grads.npz");
  const TensorMap gradients = get("grads.npz");
  REQUIRE(gradients.size() == 3);
  CHECK(gradients.at("data").to_vector<double>() == Values{2, 4, 6});
  CHECK(gradients.at("fc_weight").to_vector<double>() == Values{2, 20, 200, 0, 0, 0});
  CHECK(gradients.at("fc_bias").to_vector<double>() == Values{2, 0});

  put("heads.npz", {{"output1", Tensor::full({1, 2}, 1)}});
  fails(1, run_dense + " --head-grads heads.npz --grads other.npz",
        "\"output1\", but head gradients are called output0");
}

TEST_CASE_METHOD(Workspace, "run needs no label, even one that passes through other operators", "[cli]") {
  put_graph("loss.json", softmax_output({variable("data"), reshape(variable("label"), {{-1}})}));
  put("in.npz", {{"data", Tensor::from<float>({1, 2}, {3, 3})}});
  succeeds("run loss.json --inputs in.npz --out out.npz");
  CHECK(get("out.npz").at("output0").to_vector<double>() == Values{0.5, 0.5});
}

TEST_CASE_METHOD(Workspace, "run computes in the inputs' dtype unless the weights say otherwise", "[cli]") {
  for (const DType dtype : {DType::float64, DType::uint8}) {
    put("in.npz", {{"data", Tensor::from({1, 3}, {1, 10, 100}).to(dtype)}});
    succeeds(run_dense);
    CHECK(get("out.npz").at("output0").dtype() == DType::float32);
    CHECK(get("out.npz").at("output0").to_vector<double>() == Values{321.5, 0});
  }

  const std::string run_sum = "run sum.json --inputs in.npz --out out.npz";
  put_graph("sum.json", add(variable("a"), variable("b"), "total"));
  put("in.npz", {{"a", Tensor::from({1}, {0.1})}, {"b", Tensor::from({1}, {0.2})}});
  succeeds(run_sum);
  CHECK(get("out.npz").at("output0").item() == 0.1 + 0.2);

  put("in.npz", {{"a", Tensor::from({1}, {0.1})}, {"b", Tensor::from({1}, {0.2F})}});
  fails(1, run_sum, "\"total\"");
  put_graph("sum.json", variable("a") + variable("b", {.dtype = DType::float32}));
  succeeds(run_sum);
  CHECK(get("out.npz").at("output0").item() == 0.1F + 0.2F);
}

TEST_CASE_METHOD(Workspace, "run takes weights and auxiliary states from the inputs too", "[cli]") {
  put("in.npz", {{"data", Tensor::from<float>({1, 3}, {0, 0, 0})}, {"fc_bias", Tensor::from<float>({2}, {8, 9})}});
  succeeds(run_dense);
  CHECK(get("out.npz").at("output0").to_vector<double>() == Values{8, 9});

  put_graph("bn.json", batch_norm(variable("x"), {.eps = 3}, "bn"));
  put("in.npz", {{"x", Tensor::from({2, 1}, {1.0, 3.0})},
                 {"bn_gamma", Tensor::from({1}, {1.0})},
                 {"bn_beta", Tensor::from({1}, {0.0})},
                 {"aux:bn_moving_mean", Tensor::from({1}, {-1.0})},
                 {"bn_moving_var", Tensor::from({1}, {13.0})}});
  succeeds("run bn.json --inputs in.npz --out out.npz");
  CHECK(get("out.npz").at("output0").to_vector<double>() == Values{0.5, 1});
  succeeds("run bn.json --inputs in.npz --out out.npz --train");
  CHECK(get("out.npz").at("output0").to_vector<double>() == Values{-0.5, 0.5});
}

TEST_CASE_METHOD(Workspace, "run needs a loss layer's label only for gradients", "[cli]") {
  put_graph("loss.json", softmax_output(variable("x"), {}, "softmax"));
  put("in.npz", {{"x", Tensor::full({1, 2}, 3)}});
  succeeds("run loss.json --inputs in.npz --out out.npz");
  CHECK(get("out.npz").at("output0").to_vector<double>() == Values{0.5, 0.5});
  fails(1, "run loss.json --inputs in.npz --out out.npz --train --grads grads.npz", "softmax_label");

  put("in.npz", {{"x", Tensor::full({1, 2}, 3)}, {"softmax_label", Tensor::full({1}, 1)}});
  succeeds("run loss.json --inputs in.npz --out out.npz --train --grads grads.npz");
  CHECK(get("grads.npz").at("x").to_vector<double>() == Values{0.5, -0.5});
}

TEST_CASE_METHOD(Workspace, "run writes no gradients for a graph of integers", "[cli]") {
  put_graph("best.json", apply_operator("arg_max", {variable("x")}));
  put("in.npz", {{"x", Tensor::from({2}, {1, 5}).to(DType::int32)}});
  succeeds("run best.json --inputs in.npz --out out.npz --grads grads.npz");
  CHECK(get("out.npz").at("output0").item() == 1);
  CHECK(get("grads.npz").empty());
}

TEST_CASE_METHOD(Workspace, "run's dropout follows the seed", "[cli]") {
  put_graph("drop.json", dropout(variable("x")));
  put("in.npz", {{"x", Tensor::full({64}, 1)}});
  const auto dropped = [&](const std::string& seed) {
    succeeds("run drop.json --inputs in.npz --out out.npz --train --seed " + seed);
    return get("out.npz").at("output0").to_vector<double>();
  };
  CHECK(dropped("1") == dropped("1"));
  CHECK(dropped("1") != dropped("2"));
}

TEST_CASE_METHOD(Workspace, "run refuses bad files with status 1", "[cli]") {
  fails(1, "run dense.json --inputs in.npz --out out.npz",
        R"(missing from both --inputs and --params: "fc_weight", "fc_bias")");
  fails(1, "run dense.json --params dense.json --inputs in.npz --out out.npz", "swapped");
  fails(1, "run dense.json --params dense.params --inputs absent.npz --out out.npz", "absent.npz");
  fails(1, "run dense.json --params dense.params --inputs in.npz --out nowhere/out.npz", "nowhere/out.npz");
  put("other.npz", {{"conv_weight", Tensor::full({1}, 1)}});
  fails(1, "run dense.json --params other.npz --inputs in.npz --out out.npz", "\"conv_weight\"");
  put("in.npz", {{"date", Tensor::full({1, 3}, 1)}});
  fails(1, run_dense, "did you mean \"data\"?");
  put("in.npz", {{"data", Tensor::full({1, 4}, 1)}});
  fails(1, run_dense, "\"fc\"");
  put("in.npz", {});
  fails(1, run_dense, "\"data\"");
}

TEST_CASE_METHOD(Workspace, "run warns of unused weights, and traces passes, on stderr", "[cli]") {
  TensorMap weights = get("dense.params");
  weights["spare"] = Tensor::full({1}, 1);
  put("dense.params", weights);
  const ProgramResult result = run_program(folder, "symgraph " + run_dense + " --trace-passes");
  CHECK(result.status == 0);
  CHECK(result.out.empty());
  CHECK_THAT(result.err, ContainsSubstring("does not use these weights: \"spare\"") && ContainsSubstring("after fuse"));
}

TEST_CASE_METHOD(Workspace, "A write that fails leaves the old file, and is no signal", "[cli]") {
  put("big.npz", {{"x", Tensor::full({100'000}, 1)}});
  write_file(folder / "old.params", "old");
  const auto files = folder.count_files();
  const ProgramResult result = run_program(folder, "ulimit -f 8; symgraph convert big.npz old.params");
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("cannot write \"old.params\""));
  CHECK(read_file(folder / "old.params") == "old");
  CHECK(folder.count_files() == files);
}

TEST_CASE_METHOD(Workspace, "No output replaces a file that the command reads, or another output", "[cli]") {
  std::filesystem::create_symlink("in.npz", folder / "link.npz");
  const std::string run = "run dense.json --params dense.params --inputs in.npz ";
  fails(2, run + "--out ./dense.params", "\"./dense.params\" is named twice");
  fails(2, run + "--out link.npz", "named twice");
  fails(2, run + "--out out.npz --grads ./out.npz", "named twice");
  fails(2, "show dense.json --dot dense.json", "named twice");
  fails(2, "bench dense.json --shape data=1,3 --chrome-trace dense.json", "named twice");
}

TEST_CASE_METHOD(Workspace, "convert keeps values and prefixes, and adds prefixes from a graph", "[cli]") {
  succeeds("convert dense.params a.safetensors");
  succeeds("convert a.safetensors a.npz");
  succeeds("convert a.npz a.params");
  CHECK(read_file(folder / "a.params") == read_file(folder / "dense.params"));

  put("plain.npz", get("dense.params"));
  succeeds("convert plain.npz b.params --graph dense.json");
  CHECK(read_file(folder / "b.params") == read_file(folder / "dense.params"));

  succeeds("convert dense.json new.json");
  CHECK(load(folder / "new.json").list_outputs() == std::vector<std::string>{"act_output"});
  fails(1, "convert dense.params weights.bin", ".safetensors");
  fails(1, "convert dense.json weights.npz", "this is JSON");
}

}  // namespace
}  // namespace symgraph::testing::cli
