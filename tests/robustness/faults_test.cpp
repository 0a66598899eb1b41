// Kinds of fault that graph engines have shipped. Tests elsewhere that cover one are tagged [fault] too.

#include <algorithm>
#include <cmath>

#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Shape;
using sg::Tensor;
using Values = std::vector<double>;
using enum sg::GradientRequest;

sg::Symbol shaped(const char* name, Shape shape) { return sg::variable(name, {.shape = std::move(shape)}); }

/// Every parameter is random, and the same for each call.
sg::Executor filled(const sg::Symbol& graph, sg::BindOptions options) {
  sg::Executor net = sg::bind(graph, std::move(options));
  restart_random();
  for (const auto& [name, value] : net.parameters())
    value.copy_from(random(value.shape(), name.ends_with("_var") ? 0.5 : -0.5, 1));
  return net;
}

TEST_CASE("an inner extent is learned backward, or else its node is named", "[fault]") {
  const sg::Symbol state = op("_zeros", {{"shape", "(0, 5)"}})({});
  const sg::Symbol lifted = op("expand_dims", {{"axis", "0"}})({state});
  const sg::Symbol graph = sg::transpose(lifted, {1, 0, 2}) + shaped("x", {7, 1, 5});
  CHECK(sg::infer(sg::group({graph, state})).outputs[1].shape == Shape{7, 5});
  // Any extent fits the -1, and the argument and the output are known all the same.
  const sg::Symbol open = sg::reshape(shaped("y", {0}), {{0, -1}}, "open");
  CHECK_REFUSES("\"open\"", sg::infer(sg::sum(open)));
}

TEST_CASE("a broadcast does not lend one operand's shape to the other", "[fault]") {
  const sg::Symbol weight = sg::variable("weight");
  const sg::Symbol shifted = sg::broadcast_add(weight, shaped("shift", {1}));
  const sg::Symbol layer = sg::fully_connected({shaped("data", {7, 100}), shifted}, {.num_hidden = 11});
  CHECK(sg::infer(sg::group({layer, shifted - weight}))["weight"].shape == Shape{11, 100});
}

TEST_CASE("bind itself refuses a wrong or missing shape, and says where", "[fault]") {
  sg::Symbol x = sg::variable("data");
  for (int i = 0; i < 40; ++i) x = sg::relu(sg::fully_connected(x, {.num_hidden = 8}, "fc" + std::to_string(i)));
  const std::string message = error_of(
      [&] { sg::bind(x, {.inputs = {{"data", {2, 8}}}, .parameters = {{"fc23_weight", Tensor::zeros({8, 9})}}}); });
  for (const char* part : {"\"fc23\" (FullyConnected", "of data", "[2, 8]", "sets num_hidden = 8", "[8, 9]",
                           "given by the caller for \"fc23_weight\""}) {
    CHECK_CONTAINS(message, part);
  }
  CHECK_REFUSES("give the shape of \"data\"", sg::bind(x, {}));
}

TEST_CASE("attributes are read under each of their keys, and a variable may carry its operator's", "[fault]") {
  for (const std::string key : {"attrs", "attr", "param"}) {
    const std::string attributes = '"' + key + R"(": {"num_hidden": "3", "no_bias": "True"})";
    const sg::Symbol graph =
        sg::from_json(R"({"nodes": [{"op": "null", "name": "x"}, {"op": "null", "name": "w", )" + attributes +
                      R"(}, {"op": "FullyConnected", "name": "fc", "inputs": [[0, 0], [1, 0]], )" + attributes +
                      R"(}], "heads": [[2, 0]]})");
    CHECK(sg::infer(graph, {.shapes = {{"x", {2, 5}}}})["w"].shape == Shape{3, 5});
  }
}

TEST_CASE("operators may share a name, and variables may not", "[fault]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol twice = sg::from_json(sg::to_json(sg::square(sg::negative(x, "fwd") + 1, "fwd")));
  CHECK(evaluate(twice, {{"x", tensor({}, {4})}})[0].item() == 9);
  CHECK_REFUSES("two different variables have one name", evaluate(x + sg::variable("x"), {{"x", tensor({}, {4})}}));
}

TEST_CASE("`add` is the old gradient plus `write`, however often a layer is applied", "[fault]") {
  const sg::Symbol weight = shaped("weight", {4, 4});
  sg::Symbol y = shaped("x", {3, 4});
  for (int uses = 1; uses <= 10; ++uses) {
    y = sg::tanh(sg::fully_connected({y, weight}, {.num_hidden = 4, .no_bias = true}));
    const auto gradient = [&](sg::GradientRequest request) {
      sg::Executor net = filled(y, {.train = true, .gradients = {{"weight", request}}});
      net.gradients().at("weight").fill(2);
      net.forward();
      net.backward();
      return Array::of(net.gradients().at("weight"));
    };
    CHECK(difference(gradient(add), map(gradient(write), [](double g) { return g + 2; })) < 1e-6);
  }
}

TEST_CASE("over three passes, no gradient depends on what is requested of the others", "[fault]") {
  const sg::Symbol x = shaped("x", {2, 16, 6, 6});
  for (const sg::Symbol& layer :
       {sg::convolution(x, {.kernel = {3, 3}, .num_filter = 16}), sg::batch_norm(x),
        sg::fully_connected(x, {.num_hidden = 4}), x + sg::variable("y") + sg::variable("z")}) {
    const std::vector<std::string> names = layer.list_arguments();
    const auto gradients = [&](int combination, int passes, bool optimised) {
      sg::BindOptions options{.train = true, .passes = optimised ? sg::Passes() : sg::Passes::none()};
      for (const std::string& name : names)
        options.gradients[name] = std::array{write, add, null}.at(std::exchange(combination, combination / 3) % 3);
      sg::Executor net = filled(layer, options);
      const Tensor head = random(net.forward()[0].shape());
      for (int pass = 0; pass < passes; ++pass) {
        net.forward();
        net.backward({head});
      }
      return net;
    };
    const sg::TensorMap once = gradients(0, 1, false).gradients();
    for (int combination = 0; combination < 2 * 26; ++combination) {
      const sg::Executor net = gradients(combination % 26, 3, combination < 26);
      for (const auto& [name, gradient] : net.gradients()) {
        INFO(layer.op() << ", combination " << combination << ", " << name);
        const double times = net.options().gradients.at(name) == add ? 3 : 1;
        const Array expected = map(Array::of(once.at(name)), [&](double g) { return g * times; });
        CHECK(relative_error(gradient, tensor(expected.shape, expected.values)) < 1e-5);
      }
    }
  }
}

TEST_CASE("a sum that is written over one of its terms loses none", "[fault]") {
  const sg::Symbol x = shaped("x", {64, 32});
  Symbols terms;
  while (terms.size() < 5) terms.push_back(sg::fully_connected(x, {.num_hidden = 32}));
  Array expected = Array::of(Tensor::zeros({64, 32}));
  for (const Tensor& term : filled(sg::group(terms), {}).forward())
    expected = map(expected, Array::of(term), std::plus());
  for (const bool fuse : {false, true}) {
    const auto sum = [&](bool reuse) {
      return Array::of(filled(sg::add_n(terms) * 1, {.passes = {.fuse = fuse, .reuse_memory = reuse}}).forward()[0]);
    };
    CHECK(sum(true).values == sum(false).values);
    CHECK(difference(sum(true), expected) < 1e-5);
  }
}

TEST_CASE("every device moves the statistics in forward, toward the biased variance", "[fault][device]") {
  std::vector devices{sg::cpu()};
  if (sg::gpu_count() > 0) devices.push_back(sg::gpu());
  for (const sg::Device device : devices) {
    for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()}) {
      const auto variance_after = [&](int steps, double momentum, const Values& data) {
        sg::Executor net = sg::bind(sg::batch_norm(sg::variable("x"), {.momentum = momentum}, "bn"),
                                    {.inputs = {{"x", {2, 1}}}, .train = true, .device = device, .passes = passes});
        sg::initialize(net);
        for (int step = 0; step < steps; ++step) net.forward({{"x", tensor({2, 1}, data)}});
        return net.parameters().at("bn_moving_var").item();
      };
      CHECK(std::abs(variance_after(100, 0.9, {0, 0}) / std::pow(0.9, 100) - 1) < 1e-4);
      CHECK(std::abs(variance_after(1, 0, {1, 5}) - 4) < 1e-5);
    }
  }
}

TEST_CASE("fix_gamma ignores the stored gamma in training, in folding and after saving", "[fault]") {
  const sg::Symbol conv = sg::convolution(shaped("x", {2, 3, 6, 6}), {.kernel = {3, 3}, .num_filter = 16});
  const sg::Symbol fixed = sg::batch_norm(conv, {.fix_gamma = true}, "bn");
  for (const sg::Mode mode : {sg::Mode::inference, sg::Mode::training}) {
    sg::Executor unit = filled(sg::batch_norm(conv, {}, "bn"), {.passes = sg::Passes::none()});
    unit.parameters().at("bn_gamma").fill(1);
    const Tensor expected = unit.forward({}, mode)[0];
    for (const sg::Symbol& graph : {fixed, sg::from_json(sg::to_json(fixed))})
      CHECK(difference(filled(graph, {}).forward({}, mode)[0], expected) < 1e-5);
  }
}

TEST_CASE("every kind of write to a weight reaches its packed copies", "[fault]") {
  const sg::Symbol image = shaped("x", {2, 32, 12, 12});
  for (const sg::Symbol& layer :
       {sg::rnn(shaped("x", {3, 2, 8}), {.state_size = 16}), sg::fully_connected(image, {.num_hidden = 8}),
        sg::convolution(image, {.kernel = {3, 3}, .num_filter = 32}),
        sg::convolution(image, {.kernel = {3, 3}, .num_filter = 32, .num_group = 2}),
        sg::batch_norm(sg::convolution(image, {.kernel = {1, 1}, .num_filter = 32}))}) {
    sg::Executor trained = filled(layer, {.train = true});
    sg::TensorMap weights = trained.parameters();
    const sg::TensorMap inputs{{"x", weights.extract("x").mapped()}};
    const sg::BindOptions options{.inputs = {{"x", inputs.at("x").shape()}}, .parameters = weights};
    sg::Executor net = sg::bind(layer, options);
    const auto each = [&](void (*change)(const Tensor&)) {
      return [&, change] { std::ranges::for_each(weights, change, &sg::TensorMap::value_type::second); };
    };
    for (const std::function<void()>& change : std::initializer_list<std::function<void()>>{
             each([](const Tensor& w) { w.mutable_values<float>()[0] += 1; }),
             each([](const Tensor& w) { w.slice(0, 1).fill(0.25); }),
             each([](const Tensor& w) { w.copy_from(random(w.shape(), 0, 0.1)); }),
             [&] { sg::Sgd{.learning_rate = 1e-3}.step(trained, {}); }}) {
      INFO(layer.op());
      const Values before = values(net.forward(inputs)[0]);
      change();
      const Values after = values(net.forward(inputs)[0]);
      CHECK(after != before);
      CHECK(after == values(sg::bind(layer, options).forward(inputs)[0]));
    }
  }
}

TEST_CASE("convolutions of one shape keep their own weights, and the caller sees row-major memory", "[fault]") {
  const auto layer = [x = sg::variable("x")](const char* weight) {
    return sg::convolution({x, sg::variable(weight)}, {.kernel = {1, 1}, .num_filter = 32, .no_bias = true});
  };
  const sg::TensorMap inputs{{"x", random({2, 1, 3, 5}, -1, 1, DType::float32)},
                             {"a", random({32, 1, 1, 1}, -1, 1, DType::float32)},
                             {"b", random({32, 1, 1, 1}, -1, 1, DType::float32)}};
  const std::vector<Tensor> outputs = evaluate(sg::group({layer("a"), layer("b")}), inputs);
  for (size_t i = 0; const char* weight : {"a", "b"}) {
    const Array expected = map(Array::of(inputs.at("x").slice(1, 2)),
                               Array::of(inputs.at(weight).reshape({1, 32, 1, 1})), std::multiplies());
    const auto* memory = static_cast<const float*>(outputs[i++].slice(1, 2).data());
    CHECK(difference({expected.shape, {memory, memory + expected.values.size()}}, expected) < 1e-6);
  }
}

TEST_CASE("empty tensors join, and contract to zeros with empty gradients", "[fault]") {
  const sg::Symbol a = sg::variable("a");
  const sg::Symbol b = sg::variable("b");
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor row = random({1, 4}, -1, 1, dtype);
    CHECK(difference(evaluate(sg::concat({a, b}, 0), {{"a", Tensor::zeros({0, 4}, dtype)}, {"b", row}})[0], row) == 0);
    sg::Executor net = sg::bind(
        sg::dot(a, b),
        {.parameters = {{"a", Tensor::zeros({2, 0}, dtype)}, {"b", Tensor::zeros({0, 3}, dtype)}}, .train = true});
    net.write_output_to(0, Tensor::full({2, 3}, 7, dtype));
    CHECK(values(net.forward()[0]) == Values(6, 0));
    net.backward();
    CHECK(net.gradients().at("a").shape() == Shape{2, 0});
    CHECK(net.gradients().at("b").shape() == Shape{0, 3});
  }
}

TEST_CASE("indices stay exact past element 2^24, or their dtype is refused", "[fault]") {
  constexpr int64_t exact = 1 << 24;
  constexpr int64_t width = 8;
  const sg::Symbol x = sg::variable("x");
  const Tensor data = Tensor::zeros({exact / width + 1, width}, DType::int8);
  const Tensor last_row = data.slice(exact / width, exact / width + 1);
  last_row.copy_from(tensor({1, width}, {3, 1, 4, 0, 5, 9, 2, 6}));
  const Tensor order = evaluate(op("argsort")({x}), {{"x", data}})[0];
  CHECK(values(order.slice(exact / width, exact / width + 1)) == Values{3, 1, 6, 0, 2, 4, 7, 5});

  const sg::TensorMap flat{{"x", data.reshape({exact + width})}};
  CHECK(evaluate(sg::argmax(x), flat)[0].item() == exact + 5);
  for (const sg::Symbol& in_floats : {op("argsort")({x}), op("topk")({x}), op("argmax")({x}), op("argmin")({x}),
                                      op("argmax_channel")({sg::reshape(x, {{1, -1}})})}) {
    CHECK_REFUSES("float32 cannot hold every index",
                  sg::bind(in_floats, {.inputs = {{"x", {exact + width}}}, .dtypes = {{"x", DType::float32}}}));
  }
}

TEST_CASE("a dropout that backward computes again draws the mask of its forward", "[fault]") {
  sg::Symbol y = sg::variable("x");
  const sg::Symbol w = sg::variable("w");
  for (int i = 0; i < 9; ++i) y = sg::dot(sg::dropout(y, {.p = 0.1}), w);
  const sg::TensorMap parameters{{"x", Tensor::full({512, 64}, 1)}, {"w", testing::evaluate(sg::eye({64, 64}), {})[0]}};
  for (const bool recompute : {false, true}) {
    sg::Executor net =
        sg::bind(y, {.parameters = parameters, .train = true, .passes = {.chain = false}, .recompute = recompute});
    const auto draws_again = [](const sg::LaunchProfile& launch) {
      return launch.backward && launch.kernel.find("random_bits") != std::string::npos;
    };
    const auto launches = net.profile([&] {
      net.forward();
      net.backward();
    });
    CHECK(std::ranges::any_of(launches, draws_again) == recompute);
    for (int step = 0; step < 2; ++step) {
      const Tensor output = net.forward()[0];
      net.backward();
      CHECK(difference(net.gradients().at("x"), output) < 1e-5);
    }
  }
}

TEST_CASE("a derivative that does not exist is refused in the name of the forward node", "[fault]") {
  const auto nothing = [](const sg::HostCall& /*call*/) {};
  const sg::HostOperator opaque{.name = "opaque", .forward = nothing, .backward = nothing};
  const sg::Symbol x = shaped("x", {2});
  const sg::Symbol twice = sg::grad(sg::grad(opaque({x}, "mine"), {x}), {x});
  CHECK_REFUSES("\"mine\"", sg::bind(twice, {}));
  CHECK_REFUSES("cannot be differentiated this many times", sg::bind(twice, {}));
}

TEST_CASE("a gradient penalty trains through convolutions and dense layers", "[fault]") {
  const sg::Symbol x = shaped("x", {2, 2, 5, 5});
  const sg::Symbol hidden = sg::tanh(sg::batch_norm(sg::convolution(x, {.kernel = {3, 3}, .num_filter = 3})));
  const sg::Symbol penalty = sg::square(sg::grad(sg::fully_connected(hidden, {.num_hidden = 1}), {x}));
  CHECK(sg::check_gradients(penalty, filled(penalty, {}).parameters(), {.samples = 8}).error < 1e-6);
}

TEST_CASE("an error inside a kernel reaches the caller, and float16 products just work", "[fault]") {
  const sg::Symbol loss = sg::cross_entropy(sg::variable("x"), sg::variable("label"), {}, "loss");
  constexpr int64_t rows = 100'000;
  sg::Executor net = sg::bind(loss, {.inputs = {{"x", {rows, 2}}, {"label", {rows}}}, .threads = 2});
  const sg::TensorMap batch{{"x", Tensor::zeros({rows, 2})}, {"label", Tensor::zeros({rows})}};
  batch.at("label").slice(rows - 1, rows).fill(2);
  CHECK_REFUSES("a label is out of range", net.forward(batch));
  batch.at("label").fill(1);
  CHECK(std::abs(net.forward(batch)[0].item() - std::log(2)) < 1e-6);

  const sg::Symbol a = sg::variable("a");
  CHECK(values(evaluate(sg::dot(a, a), {{"a", tensor({2, 2}, {1, 2, 3, 4}, DType::float16)}})[0]) ==
        Values{7, 10, 15, 22});
}

}  // namespace
}  // namespace testing
