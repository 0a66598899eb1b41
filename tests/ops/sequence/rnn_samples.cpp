#include <algorithm>
#include <utility>

#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using Vector = std::vector<double>;
using sg::RnnMode;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// A network that runs one sequence at a time, in scalar arithmetic.
struct Network : sg::Rnn {
  explicit Network(const sg::Rnn& attributes) : sg::Rnn(attributes) {}

  bool lstm = mode == RnnMode::lstm;
  int64_t directions = bidirectional ? 2 : 1;
  int64_t cells = num_layers * directions;
  int64_t width = projection_size.value_or(state_size);
  int64_t gates = state_size * (lstm ? 4 : 1) * (mode == RnnMode::gru ? 3 : 1);

  /// Where a cell's weights begin. The biases begin after those of the last.
  int64_t weights_at(int64_t cell, int64_t features) const {
    int64_t at = 0;
    for (int64_t i = 0; i < cell; ++i)
      at += gates * ((i < directions ? features : directions * width) + width) +
            (projection_size ? width * state_size : 0);
    return at;
  }

  std::vector<sg::Tensor> inputs(int64_t time, int64_t batch, int64_t features) const {
    std::vector all{random({time, batch, features}), random({weights_at(cells, features) + 2 * cells * gates}),
                    random({cells, batch, width})};
    if (lstm) all.push_back(random({cells, batch, state_size}));
    return all;
  }

  static Vector affine(const double*& weight, int64_t rows, const Vector& x, const double* bias) {
    Vector y = bias != nullptr ? Vector(bias, bias + rows) : Vector(rows);
    for (double& total : y) {
      for (const double element : x) total += *weight++ * element;
    }
    return y;
  }

  void step(const double* weight, const double* bias, const Vector& input, Vector& h, Vector& c) const {
    const Vector x = affine(weight, gates, input, bias);
    const Vector u = affine(weight, gates, h, bias + gates);
    h.resize(state_size);
    for (int64_t j = 0; j < state_size; ++j) {
      const auto gate = [&](int64_t g) { return x[g * state_size + j] + u[g * state_size + j]; };
      if (lstm) {
        c[j] = std::clamp(sigmoid(gate(1)) * c[j] + sigmoid(gate(0)) * std::tanh(gate(2)),
                          lstm_state_clip_min.value_or(-INFINITY), lstm_state_clip_max.value_or(INFINITY));
        h[j] = sigmoid(gate(3)) * std::tanh(c[j]);
      } else if (mode == RnnMode::gru) {
        const double candidate = std::tanh(x[2 * state_size + j] + sigmoid(gate(0)) * u[2 * state_size + j]);
        h[j] = (1 - sigmoid(gate(1))) * candidate + sigmoid(gate(1)) * h[j];
      } else {
        h[j] = mode == RnnMode::rnn_relu ? std::max(gate(0), 0.0) : std::tanh(gate(0));
      }
    }
    if (projection_size) h = affine(weight, width, h, nullptr);
  }

  /// Runs sequence `n`, and puts its part of each output in place.
  void run(const Arrays& x, int64_t n, Arrays& outputs) const {
    const int64_t batch = x[0].shape[1];
    const int64_t features = x[0].shape[2];
    const auto row = [&](auto& array, int64_t i) { return array.values.begin() + (i * batch + n) * array.shape[2]; };
    const int64_t length = use_sequence_length ? std::llround(x.back().at({n})) : x[0].shape[0];
    std::vector<Vector> sequence;
    for (int64_t t = 0; t < length; ++t) sequence.emplace_back(row(x[0], t), row(x[0], t) + features);
    std::vector<Vector> next(length);
    for (int64_t cell = 0; cell < cells; ++cell) {
      Vector h(row(x[2], cell), row(x[2], cell) + width);
      Vector c = lstm ? Vector(row(x[3], cell), row(x[3], cell) + state_size) : Vector();
      for (int64_t i = 0; i < length; ++i) {
        const int64_t t = cell % directions == 0 ? i : length - 1 - i;
        step(&x[1].values[weights_at(cell, features)], &x[1].values[weights_at(cells, features) + 2 * cell * gates],
             sequence[t], h, c);
        next[t].insert(next[t].end(), h.begin(), h.end());
      }
      std::ranges::copy(h, row(outputs[1], cell));
      if (lstm) std::ranges::copy(c, row(outputs[2], cell));
      if (cell % directions == directions - 1) sequence = std::exchange(next, std::vector<Vector>(length));
    }
    for (int64_t t = 0; t < length; ++t) std::ranges::copy(sequence[t], row(outputs[0], t));
  }

  Arrays operator()(const Arrays& x) const {
    Arrays outputs{generate({x[0].shape[0], x[0].shape[1], directions * width}, [](const Index&) { return 0; }), x[2]};
    if (lstm) outputs.push_back(x[3]);
    for (int64_t n = 0; n < x[0].shape[1]; ++n) run(x, n, outputs);
    if (!state_outputs) outputs.resize(1);
    return outputs;
  }
};

Build build(const sg::Rnn& attributes) {
  return [=](In x) { return sg::rnn(x, attributes); };
}

SAMPLE_FAMILY("rnn", [](Samples& s) {
  const auto check = [&](const sg::Rnn& attributes, int64_t time, const Vector& lengths = {}) -> Sample& {
    std::vector<sg::Tensor> inputs = Network(attributes).inputs(time, 3, 4);
    if (!lengths.empty()) inputs.push_back(tensor({3}, lengths, sg::DType::int32));
    return s.check(build(attributes), inputs, Network(attributes));
  };
  check({.mode = RnnMode::rnn_relu, .state_size = 2}, 3);
  check({.mode = RnnMode::rnn_tanh, .state_size = 3, .bidirectional = true, .state_outputs = true}, 1);
  check({.mode = RnnMode::gru, .state_size = 2, .num_layers = 2, .state_outputs = true}, 2);
  check({.state_size = 3, .num_layers = 2, .bidirectional = true, .state_outputs = true, .projection_size = 2}, 2);
  check({.state_size = 2, .state_outputs = true, .lstm_state_clip_min = -0.25, .lstm_state_clip_max = 0.5}, 2)
      .unlike_mxnet("on the CPU it does not clip");
  check({.state_size = 2, .bidirectional = true, .state_outputs = true, .use_sequence_length = true}, 3, {2, 0, 3})
      .unlike_mxnet("on the CPU it ignores the lengths");
  check({.mode = RnnMode::gru,
         .state_size = 2,
         .bidirectional = true,
         .state_outputs = true,
         .use_sequence_length = true},
        3, {3, 1, 2})
      .unlike_mxnet("on the CPU it ignores the lengths");
  check({.state_size = 2, .num_layers = 2, .bidirectional = true}, 3);
  check({.state_size = 2, .state_outputs = true}, 0);

  const sg::Rnn clipping{
      .state_size = 1, .lstm_state_clip_min = -1, .lstm_state_clip_max = 1, .lstm_state_clip_nan = true};
  s.exact(build(clipping), {random({1, 1, 1}), tensor({16}, Vector(16)), random({1, 1, 1}), tensor({1, 1, 1}, {NAN})},
          {{{1, 1, 1}, {std::tanh(-1.0) / 2}}})
      .values_only()
      .unlike_mxnet("on the CPU it does not clip");

  s.rejects(build({.state_size = 2}), {random({3, 2, 4}), random({63})}, "parameters");
  s.rejects(build({.mode = RnnMode::gru, .state_size = 2, .projection_size = 1}), {random({3, 2, 4})}, "only an LSTM");
  s.rejects(build({.state_size = 2, .lstm_state_clip_max = 1}), {random({3, 2, 4})}, "must be given together");

  s.exact(op("_rnn_param_concat", {{"dim", "0"}}), {tensor({2}, {1, 2}), tensor({1}, {3})}, {{{3}, {1, 2, 3}}});
});

TEST_CASE("an RNN's begin states and packed weights learn their shapes from the data", "[ops]") {
  const auto flat = [](const char* name, int64_t columns) {
    return sg::reshape(sg::variable(name, {.shape = sg::Shape{3, columns}}), {{-1}});
  };
  const sg::Symbol packed =
      op("_rnn_param_concat", {{"dim", "0"}})({flat("forth", sg::unknown_extent), flat("u0", 3),
                                               flat("back", sg::unknown_extent), flat("u1", 3), flat("b", 4)});
  const sg::Symbol net =
      sg::rnn({sg::variable("x"), packed}, {.mode = RnnMode::rnn_tanh, .state_size = 3, .bidirectional = true});
  const auto found = sg::infer(net, {.shapes = {{"x", {5, 2, 7}}}});
  CHECK(found["forth"].shape == sg::Shape{3, 7});
  CHECK(found["back"].shape == sg::Shape{3, 7});

  const Network gru({.mode = RnnMode::gru, .state_size = 2});
  const std::vector<sg::Tensor> x = gru.inputs(3, 2, 4);
  const Arrays expected = gru({Array::of(x[0]), Array::of(x[1]), {{1, 2, 2}, Vector(4)}});
  const sg::Tensor output = evaluate(sg::rnn(sg::variable("x"), gru, "g"), {{"x", x[0]}, {"g_parameters", x[1]}})[0];
  CHECK(difference(Array::of(output), expected[0]) < 1e-11);
}

TEST_CASE("the recurrent kernels agree with scalar arithmetic, and their gradients with the loop's", "[kernels]") {
  struct Case {
    sg::Rnn attributes;
    int64_t batch;
    int threads;
  };
  // Rows that end within a vector, batches that threads share unevenly, and weights that they share step by step.
  const std::vector<Case> cases{{{RnnMode::lstm, 37, 2, true}, 9, 5},      {{RnnMode::gru, 70, 1, true}, 13, 3},
                                {{RnnMode::rnn_tanh, 16, 1, false}, 1, 1}, {{RnnMode::rnn_relu, 5, 1, true}, 40, 2},
                                {{RnnMode::lstm, 260, 1, false}, 3, 2},    {{RnnMode::gru, 300, 1, true}, 2, 3}};
  for (auto [attributes, batch, threads] : cases) {
    CAPTURE(attributes.state_size);
    attributes.state_outputs = attributes.use_sequence_length = true;
    const Network network(attributes);
    std::vector<sg::Tensor> inputs = network.inputs(6, batch, 5);
    const double reach = 1 / std::sqrt(attributes.state_size);
    inputs[1] = random(inputs[1].shape(), -reach, reach);
    inputs.push_back(
        tensor({batch}, generate({batch}, [](const Index& i) { return 6 - i[0] % 7; }).values, sg::DType::int32));
    const auto trained = [&, threads = threads, attributes = attributes](sg::DType dtype) {
      sg::BindOptions options{.train = true, .threads = threads};
      Symbols variables;
      for (const sg::Tensor& input : inputs) {
        variables.push_back(sg::variable("in" + std::to_string(variables.size())));
        options.parameters[variables.back().name()] = input.dtype() == sg::DType::float64 ? input.to(dtype) : input;
      }
      sg::Executor net = sg::bind(sg::rnn(variables, attributes), options);
      net.backward(net.forward());
      return net;
    };
    const sg::Executor fast = trained(sg::DType::float32);
    const sg::Executor loop = trained(sg::DType::float64);
    Arrays arrays;
    std::ranges::transform(inputs, std::back_inserter(arrays), Array::of);
    const Arrays expected = network(arrays);
    for (size_t i = 0; i < expected.size(); ++i) CHECK(difference(Array::of(fast.outputs()[i]), expected[i]) < 1e-5);
    for (const auto& [name, gradient] : loop.gradients())
      CHECK(relative_error(fast.gradients().at(name), gradient) < 1e-5);
  }
}

TEST_CASE("an RNN's plan does not grow with its length", "[ops]") {
  for (const sg::Rnn& attributes : {sg::Rnn{RnnMode::lstm, 4, 2, true}, {.state_size = 4, .projection_size = 2}}) {
    const auto steps_in_plan = [&](int64_t length) {
      int64_t lines = 0;
      sg::bind(sg::rnn(sg::variable("x"), attributes), {.inputs = {{"x", {length, 2, 3}}},
                                                        .train = true,
                                                        .passes = {.chain = false},
                                                        .trace = [&](std::string_view pass, const std::string& text) {
                                                          if (pass.starts_with("lower"))
                                                            lines += std::ranges::count(text, '\n');
                                                        }});
      return lines;
    };
    CHECK(steps_in_plan(100'000) == steps_in_plan(100));
  }
}

TEST_CASE("an RNN drops elements between layers, in training only", "[ops]") {
  // Three layers that pass their input on, so that each of two masks shows in the output.
  const sg::Symbol net = sg::rnn(sg::variable("x"), {RnnMode::rnn_relu, 1, 3, false, 0.5}, "r");
  sg::Executor bound =
      sg::bind(net, {.parameters = {{"x", tensor({4, 1000, 1}, Vector(4000, 1))},
                                    {"r_parameters", tensor({12}, {1, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0})}}});
  CHECK(std::ranges::count(bound.forward()[0].to_vector<double>(), 1) == 4000);
  const Vector trained = bound.forward({}, sg::Mode::training)[0].to_vector<double>();
  const auto kept = std::ranges::count(trained, 4);
  CHECK(kept + std::ranges::count(trained, 0) == 4000);
  CHECK(std::abs(kept - 1000) < 150);
}

}  // namespace
}  // namespace testing
