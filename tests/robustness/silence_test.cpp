// Inputs that other engines answer wrongly without a word.

#include <algorithm>
#include <catch2/catch_template_test_macros.hpp>
#include <set>
#include <thread>

#include "symgraph/engine/tensor/memory.hpp"
#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Tensor;
using Values = std::vector<double>;

sg::Symbol noise() { return sg::dropout(sg::variable("x"), {.p = 0.5, .mode = sg::DropoutMode::always}); }

TEST_CASE("shared executors and new threads draw numbers of their own, which the seed sets", "[fault]") {
  const auto draws = [](uint64_t seed) {
    sg::Executor net = sg::bind(noise(), {.parameters = {{"x", Tensor::full({64}, 1)}}, .seed = seed});
    return std::vector{values(net.share().forward()[0]), values(net.share().forward()[0]), values(net.forward()[0])};
  };
  const std::vector<Values> first = draws(1);
  CHECK(std::set(first.begin(), first.end()).size() == 3);
  CHECK(draws(1) == first);
  CHECK(draws(2)[0] != first[0]);

  std::set<Values> by_thread;
  for (int i = 0; i < 2; ++i) {
    std::thread([&] {
      by_thread.insert(values(sg::value(noise().substitute({{"x", sg::concrete(Tensor::full({64}, 1))}}))));
    }).join();
  }
  CHECK(by_thread.size() == 2);
}

TEST_CASE("a checkpoint restores tracked tensors in place, and the draws of inference", "[fault]") {
  const sg::testing::TemporaryFolder folder;
  sg::TensorMap mine{{"x", Tensor::full({64}, 1)}};
  sg::Executor reader = sg::bind(sg::sum(sg::variable("x")), {.parameters = mine});
  sg::Executor net = sg::bind(noise(), {.parameters = {{"x", Tensor::full({64}, 2)}}});
  sg::TensorMap best{{"x", Tensor::full({64}, 3)}};
  sg::Checkpoint checkpoint(folder / "saved.npz");
  checkpoint.track("mine", mine);
  checkpoint.track("best", best);
  checkpoint.track("net", net);
  net.forward();
  checkpoint.save();
  const Values next = values(net.forward()[0]);

  mine.at("x").fill(5);
  best = net.parameters();
  REQUIRE(checkpoint.restore());
  CHECK(reader.forward()[0].item() == 64);
  CHECK(values(best.at("x")) == Values(64, 3));
  CHECK(values(net.forward()[0]) == next);
}

TEST_CASE("a label that is no class, or an id beyond a table that asks for it, is an error", "[fault]") {
  sg::Executor net =
      sg::bind(sg::softmax_output({sg::variable("x"), sg::variable("label")}, {}),
               {.inputs = {{"label", {1}}}, .parameters = {{"x", Tensor::zeros({1, 2})}}, .train = true});
  for (const double label : {std::nan(""), 2.0, -2.0}) {
    net.forward({{"label", tensor({1}, {label})}});
    CHECK_REFUSES("a label is out of range", net.backward());
  }
  const sg::Symbol rows = sg::embedding({sg::variable("ids"), sg::variable("table")},
                                        {.input_dim = 3, .output_dim = 1, .mode = sg::IndexMode::raise});
  CHECK_REFUSES("out of range", evaluate(rows, {{"ids", tensor({1}, {3})}, {"table", Tensor::zeros({3, 1})}}));
}

TEMPLATE_TEST_CASE("a huge gradient moves a weight no further than a large one does", "[fault]", sg::Adam, sg::AdamW,
                   sg::RmsProp, sg::Sgd) {
  const auto trained = [](double gradient) {
    sg::Executor net =
        sg::bind(sg::variable("w") * gradient, {.parameters = {{"w", Tensor::full({3}, 1)}}, .train = true});
    TestType optimizer{.learning_rate = 0.01};
    if constexpr (std::is_same_v<TestType, sg::Sgd>) optimizer.tuning.clip_norm = 1;
    for (int step = 0; step < 3; ++step) optimizer.step(net, {});
    return net.parameters().at("w");
  };
  for (const double gradient : {1e20, -1e30})
    CHECK(difference(trained(gradient), trained(std::copysign(1e3, gradient))) < 1e-6);
}

TEST_CASE("normalisations and norms do not mind the size of their data", "[fault]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Inputs scaled{x, sg::ones({.shape = sg::Shape{2}}), sg::zeros({.shape = sg::Shape{2}})};
  for (const double size : {1e-30, 1e20, 1e35}) {
    INFO(size);
    const auto gives = [&](const sg::Symbol& graph, const Values& expected) {
      const Tensor data = tensor({1, 2, 2}, {3 * size, -4 * size, -3 * size, 4 * size}, DType::float32);
      const Tensor found = evaluate(graph, {{"x", data}})[0];
      return difference(found, tensor(found.shape(), expected)) < 1e-6;
    };
    CHECK(gives(sg::layer_norm(scaled, {.eps = 0}), {1, -1, -1, 1}));
    CHECK(gives(sg::instance_norm(scaled, {.eps = 0}), {1, -1, -1, 1}));
    CHECK(gives(sg::l2_normalization(x, {.mode = sg::L2Mode::spatial, .eps = 0}), {0.6, -0.8, -0.6, 0.8}));
    CHECK(gives(sg::norm(x, {.axis = {2}}) / size, {5, 5}));
    CHECK(gives(sg::pooling(x, {.kernel = {2}, .pool_type = sg::PoolType::lp, .p_value = 2}) / size, {5, 5}));
  }
}

TEST_CASE("a float label is not rounded to a half type", "[fault]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol label = sg::variable("label", {.dtype = DType::bfloat16});
  sg::Executor net = sg::bind(
      sg::softmax_output({x, label}, {}),
      {.inputs = {{"label", {1}}}, .parameters = {{"x", Tensor::zeros({1, 300}, DType::bfloat16)}}, .train = true});
  net.forward({{"label", Tensor::full({1}, 257)}});
  net.backward();
  const Array gradient = Array::of(net.gradients().at("x"));
  CHECK(gradient.values[256] > 0);
  CHECK(gradient.values[257] < 0);
}

TEST_CASE("max pooling keeps NaN and -inf, for any channels and axes", "[fault]") {
  for (const sg::Shape& shape : {sg::Shape{1, 1, 2, 4}, {1, 3, 2, 4}, {1, 16, 2, 4}, {1, 16, 4}, {1, 20, 2, 2, 4}}) {
    const sg::Shape window(shape.size() - 2, 2);
    const Array x = generate(shape, [](const Index& i) { return i.back() == 0 ? 1 : i.back() == 1 ? NAN : -INFINITY; });
    const Tensor y = evaluate(sg::pooling(sg::variable("x"), {.kernel = window}),
                              {{"x", tensor(shape, x.values, DType::float32)}})[0];
    CHECK(difference(Array::of(y),
                     generate(y.shape(), [](const Index& i) { return i.back() == 0 ? NAN : -INFINITY; })) == 0);
  }
}

TEST_CASE("without Winograd's method a NaN reaches only its own windows", "[fault]") {
  const sg::Symbol graph =
      sg::convolution(sg::variable("x"), {.kernel = {3, 3}, .num_filter = 64, .no_bias = true}, "c");
  const Tensor x = Tensor::full({2, 64, 26, 26}, 1);
  x.mutable_values<float>()[10 * 26 + 10] = NAN;
  const auto spoilt = [&](sg::Passes passes) {
    sg::Executor net =
        sg::bind(graph, {.parameters = {{"x", x}, {"c_weight", Tensor::full({64, 64, 3, 3}, 1)}}, .passes = passes});
    return std::ranges::count_if(values(net.forward()[0]), [](double y) { return std::isnan(y); }) / 64;
  };
  CHECK(spoilt({.winograd = false}) == 9);
  CHECK(spoilt({}) > 9);
}

TEST_CASE("a float32 running sum does not stall", "[fault]") {
  constexpr int64_t count = 20'000'000;
  const Tensor sums = evaluate(sg::cumsum(sg::variable("x")), {{"x", Tensor::full({count}, 1)}})[0];
  CHECK(sums.slice(count - 1, count).item() == count);
}

TEST_CASE("an image is nothing within a region of 1e30 pixels", "[fault]") {
  const sg::Symbol pooled = sg::roi_align(sg::variable("x"), sg::variable("regions"), {{1, 1}});
  for (const DType dtype : {DType::float32, DType::float64}) {
    const sg::TensorMap inputs{{"x", random({1, 1, 3, 3}, -1, 1, dtype)},
                               {"regions", tensor({1, 5}, {0, -1e30, -1e30, 1e30, 1e30}, dtype)}};
    sg::Executor net = sg::bind(pooled, {.parameters = inputs, .train = true});
    const double tolerance = dtype == DType::float32 ? 2e-5 : 1e-11;
    CHECK(std::abs(net.forward()[0].item()) < tolerance);
    net.backward();
    CHECK(difference(net.gradients().at("x"), Tensor::zeros({1, 1, 3, 3})) < tolerance);
  }
}

TEST_CASE("products take as many axes as a tensor has", "[fault]") {
  sg::Shape row(13, 1);
  sg::Shape matrix = row;
  row[0] = matrix[0] = 2;
  row[12] = matrix[11] = matrix[12] = 300;
  const sg::TensorMap operands{{"a", Tensor::full(row, 1)}, {"b", Tensor::full(matrix, 2)}};
  sg::Executor net = sg::bind(sg::batch_dot(sg::variable("a"), sg::variable("b")),
                              {.parameters = operands, .passes = {.own_kernels = false}});
  CHECK(values(net.forward()[0]) == Values(600, 600));
}

TEST_CASE("small tensors count against the memory limit", "[limits]") {
  std::vector<std::shared_ptr<void>> reserved;
  for (size_t bytes = size_t{1} << 44; bytes >= size_t{8} << 20; bytes /= 2)
    error_of([&] { reserved.push_back(sg::reserve_host_memory(bytes)); });
  std::vector<Tensor> held;
  CHECK_REFUSES("out of memory", [&] {
    while (held.size() < 64) held.push_back(Tensor::zeros({1 << 20}, DType::uint8));
  }());
}

TEST_CASE("an interrupt check can abandon a plan", "[fault]") {
  sg::Symbol y = sg::variable("x");
  for (int i = 0; i < 200; ++i) y = sg::tanh(y);
  const sg::BindOptions options{.inputs = {{"x", {1}}}};
  std::string message;
  sg::set_interrupt_check([] { throw sg::Error("stopped"); });
  std::thread([&] { message = error_of([&] { sg::bind(y, options); }); }).join();
  sg::set_interrupt_check(nullptr);
  CHECK_CONTAINS(message, "stopped");
  CHECK(sg::bind(y, options).forward({{"x", Tensor::zeros({1})}})[0].item() == 0);
}

}  // namespace
}  // namespace testing
