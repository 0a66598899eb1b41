#include <algorithm>
#include <set>

#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::LoopValues;
using sg::Symbol;
using sg::variable;
using Names = std::vector<std::string>;

/// Applies `step` to each item, without a state.
Symbol each(const Symbol& sequence, const std::function<Symbol(const Symbol&)>& step) {
  return sg::scan([&](const Symbols& items, const Symbols&) { return LoopValues{{step(items[0])}}; }, {sequence}, {},
                  "each")
      .outputs[0];
}

/// Applies `step` to a state as often as the variable `count` says.
Symbol repeated(const Symbol& start, const std::function<Symbol(const Symbol&)>& step, int64_t most) {
  const auto body = [&](const Symbols& states) { return LoopValues{{}, {states[0] - 1, step(states[1])}}; };
  return sg::while_loop([](const Symbols& states) { return states[0]; }, body, {variable("count"), start}, most,
                        "repeat")
      .states[1];
}

TEST_CASE("a body makes weights, and shapes and dtypes flow through it both ways", "[control]") {
  const auto body = [](const Symbols& items, const Symbols& states) -> LoopValues {
    const Symbol next = sg::fully_connected(items[0], {.num_hidden = 4}, "fc") + states[0];
    return {{next}, {next}};
  };
  const Symbol y = sg::scan(body, {variable("x")}, {variable("h")}).outputs[0];
  CHECK(y.list_parameters() == Names{"fc_weight", "fc_bias"});
  const sg::Inference found = sg::infer(y, {.shapes = {{"x", {7, 2, 3}}}, .dtypes = {{"h", sg::DType::float64}}});
  CHECK(found["h"].shape == sg::Shape{2, 4});
  CHECK(found["fc_weight"].shape == sg::Shape{4, 3});
  CHECK(found["x"].dtype == sg::DType::float64);
  CHECK(sg::list_layers(y, {.shapes = {{"x", {7, 2, 3}}}})[0].flops == 7 * 2 * 2 * 3 * 4);

  const Symbol later = each(variable("x"), [](const Symbol& item) { return sg::exp(item); }) + variable("target");
  CHECK(sg::infer(later, {.shapes = {{"target", {5, 6}}}})["x"].shape == sg::Shape{5, 6});
}

TEST_CASE("mistakes in loops and branches name their place", "[control]") {
  const Symbol x = variable("x");
  const Symbol sum = each(x, [](const Symbol& item) { return sg::add(item, variable("w"), "inner"); });
  const std::string conflict = error_of([&] { sg::infer(sum, {.shapes = {{"x", {5, 3}}, {"w", {4}}}}); });
  CHECK_CONTAINS(conflict, "at \"inner\" (elemwise_add, control_test.cpp:");
  CHECK_CONTAINS(conflict, "inside \"each\" (_foreach, control_test.cpp:");

  const Symbol growing = repeated(x, [](const Symbol& state) { return sg::concat({state, state}, 0); }, 3);
  CHECK_REFUSES("A state must keep its shape", sg::infer(growing, {.shapes = {{"x", {2}}}}));
  CHECK_REFUSES("gives 0 states, but gets 1",
                sg::scan([](const Symbols& items, const Symbols&) { return LoopValues{items}; }, {x}, {x}));
  CHECK_REFUSES("needs a sequence",
                sg::scan([](const Symbols&, const Symbols& states) { return LoopValues{{}, states}; }, {}, {x}));
  CHECK_REFUSES("branches give 1 and 2", sg::cond(x, [&] { return Symbol(x); }, [&] { return sg::group({x, x}); }));
  CHECK_REFUSES("no shape or attribute can depend on the data",
                each(x, [](const Symbol& item) { return sg::dynamic_reshape(item, item); }));
  CHECK_REFUSES("max_iterations", repeated(x, std::identity(), 0));
  CHECK_REFUSES("needs 1 subgraphs", sg::apply_operator("_foreach", {x},
                                                        {{"num_outputs", "1"},
                                                         {"num_out_data", "1"},
                                                         {"in_data_locs", "(0,)"},
                                                         {"in_state_locs", "()"},
                                                         {"remain_locs", "()"}}));
  const Symbol outside = sg::square(x);
  CHECK_REFUSES("compute that inside",
                sg::cond(x, [&] { return sg::grad(outside * x, {x}); }, [&] { return Symbol(x); }));
}

TEST_CASE("only the branch that is taken runs", "[control]") {
  const Symbol x = variable("x");
  const Symbol y = sg::cond(
      variable("p"), [&] { return sg::cross_entropy(x, variable("label")); }, [&] { return sg::sum(sg::sqrt(x)); });
  sg::Executor net = sg::bind(
      y, {.inputs = {{"p", {1}}, {"label", {1}}}, .parameters = {{"x", tensor({1, 2}, {4, 0})}}, .train = true});
  CHECK(net.forward({{"p", tensor({1}, {0})}, {"label", tensor({1}, {9})}})[0].item() == 2);
  CHECK_REFUSES("out of range", net.forward({{"p", tensor({1}, {0.5})}, {"label", tensor({1}, {9})}}));
  net.forward({{"p", tensor({1}, {1})}, {"label", tensor({1}, {0})}});
  net.backward();
  CHECK(std::abs(values(net.gradients().at("x"))[1] - 1 / (1 + std::exp(4.0))) <
        1e-12);  // The root's slope is infinite.
}

TEST_CASE("a state that no gradient reaches does not spoil the others", "[control]") {
  const Symbol x = variable("x");
  const auto body = [](const Symbols&, const Symbols& states) {
    return LoopValues{{}, {states[0] * 2, sg::sqrt(states[1] * states[0])}};
  };
  const Symbol y = sg::scan(body, {sg::zeros({.shape = sg::Shape{3}})}, {x, x * 0}).states[0];
  CHECK(evaluate(sg::grad(y, {x}), {{"x", tensor({1}, {1})}})[0].item() == 8);
}

TEST_CASE("loops differentiate to any order, also within a body", "[control]") {
  const Symbol x = variable("x");
  Symbol y = repeated(x, [&](const Symbol& state) { return state * x; }, 9);  // x^5
  const sg::TensorMap given{{"x", tensor({1}, {2})}, {"count", tensor({1}, {4})}};
  for (const double expected : {5 * 16, 20 * 8, 60 * 4, 120 * 2}) {
    y = sg::grad(y, {x});
    CHECK(evaluate(y, given)[0].item() == expected);
  }
  // Four steps of gradient descent on s^2 multiply by (1 - 2 * rate)^4.
  const Symbol rate = variable("rate");
  const Symbol end = repeated(x, [&](const Symbol& s) { return s - rate * sg::grad(s * s, {s}); }, 9);
  sg::TensorMap more = given;
  more["rate"] = tensor({1}, {0.25});
  CHECK(evaluate(sg::grad(end, {rate}), more)[0].item() == 2 * 4 * 0.125 * -2);
}

TEST_CASE("dropout draws anew in each turn, and the gradient uses those masks", "[control]") {
  const Symbol x = variable("x");
  const auto dropped = [](const Symbol& value) { return sg::dropout(value, {.p = 0.5}); };
  for (const bool recompute : {false, true}) {
    for (const Symbol& y :
         {each(x, dropped), each(x, [&](const Symbol& item) { return repeated(item, dropped, 5); })}) {
      sg::Executor net = sg::bind(
          y, {.parameters = {{"x", sg::Tensor::full({20, 200}, 1)}, {"count", tensor({1}, {2}, sg::DType::int32)}},
              .train = true,
              .recompute = recompute});
      const std::vector<double> first = values(net.forward()[0]);
      net.backward();
      CHECK(values(net.gradients().at("x")) == first);
      std::set<std::vector<double>> rows;
      for (auto row = first.begin(); row != first.end(); row += 200) rows.emplace(row, row + 200);
      CHECK(rows.size() == 20);
      const double scale = std::ranges::max(first);
      CHECK(std::abs(static_cast<double>(std::ranges::count(first, scale)) * scale / 4000 - 1) < 0.12);
      CHECK(values(net.forward()[0]) != first);
      CHECK(values(net.forward({}, sg::Mode::inference)[0]) == std::vector<double>(4000, 1));
    }
  }
}

TEST_CASE("BatchNorm in a body starts, updates and freezes its statistics", "[control]") {
  const Symbol y =
      each(variable("x"), [](const Symbol& item) { return sg::batch_norm(item, {.eps = 0, .momentum = 0.5}, "bn"); });
  CHECK(y.list_auxiliary_states() == Names{"bn_moving_mean", "bn_moving_var"});
  const auto mean_after_training = [](const Symbol& graph) {
    sg::Executor net = sg::bind(graph, {.inputs = {{"x", {2, 2, 1}}}, .train = true});
    sg::initialize(net);
    net.forward({{"x", tensor({2, 2, 1}, {3, 5, 7, 9})}});
    return net.parameters().at("bn_moving_mean").item();
  };
  CHECK(mean_after_training(y) == (4.0 / 2 + 8) / 2);
  CHECK(mean_after_training(sg::from_json(sg::to_json(y))) == (4.0 / 2 + 8) / 2);
  CHECK(mean_after_training(sg::freeze(y, {"bn_*"})) == 0);
}

TEST_CASE("a loop's memory grows with its turns only in training, and less with recompute", "[control]") {
  const auto arena = [](int64_t turns, bool train, bool recompute) {
    const auto step = [](const Symbol& state) { return sg::dropout(sg::tanh(sg::exp(sg::sigmoid(state * state)))); };
    return sg::bind(repeated(variable("x"), step, turns), {.inputs = {{"count", {1}}},
                                                           .parameters = {{"x", sg::Tensor::zeros({1024})}},
                                                           .train = train,
                                                           .recompute = recompute})
        .arena_bytes();
  };
  CHECK(arena(1'000'000'000, false, false) == arena(10, false, false));
  CHECK(arena(200, true, false) - arena(100, true, false) == 4 * 100 * 4096);
  CHECK(arena(200, true, true) - arena(100, true, true) == 100 * 4096);
}

TEST_CASE("training runs each turn once", "[control]") {
  sg::Executor net = sg::bind(each(variable("x"), [](const Symbol& item) { return sg::exp(sg::exp(item)); }),
                              {.parameters = {{"x", random({4, 3})}}, .train = true});
  const auto launches = net.profile([&] {
    net.forward();
    net.backward();
  });
  CHECK(std::ranges::count_if(launches,
                              [](const sg::LaunchProfile& launch) { return launch.kernel.starts_with("loop"); }) == 2);
}

TEST_CASE("imperative loops that differ only in their bodies get plans of their own", "[control]") {
  const Symbol x = sg::concrete(tensor({2, 2}, {1, 2, 3, 4}));
  for (const double factor : {2, 3}) {
    const Symbol y = each(x, [&](const Symbol& item) { return item * factor; });
    CHECK(values(sg::value(y)).back() == 4 * factor);
    CHECK(values(sg::value(sg::grad(y, {x}))) == std::vector(4, factor));
  }
}

TEST_CASE("an item or a state that the body ignores survives a file", "[control]") {
  const auto body = [](const Symbols&, const Symbols& states) { return LoopValues{{}, {states[0] + 1, states[0]}}; };
  const Symbol y = sg::group(sg::scan(body, {variable("ticks")}, {variable("a"), variable("b")}).states);
  const auto results = evaluate(sg::from_json(sg::to_json(y)),
                                {{"ticks", random({5})}, {"a", tensor({1}, {10})}, {"b", tensor({1}, {0})}});
  CHECK(results[0].item() == 15);
  CHECK(results[1].item() == 14);
}

TEST_CASE("what nests as deep as may be is read back, and deeper nesting is refused", "[control]") {
  const Symbol x = variable("x");
  const std::function<Symbol(int)> nest = [&](int depth) {
    return depth == 0 ? x + 1 : sg::cond(x, [&] { return nest(depth - 1); }, [&] { return Symbol(x); });
  };
  CHECK(evaluate(sg::from_json(sg::to_json(nest(14))), {{"x", tensor({1}, {2})}})[0].item() == 3);
  CHECK_REFUSES("nest 14 deep at most", nest(15));

  std::string text = sg::to_json(sg::cond(x, [&] { return sg::exp(x); }, [&] { return Symbol(x); }));
  CHECK_REFUSES("unknown operator \"exq\"", sg::from_json(text.replace(text.find("\"exp\""), 5, "\"exq\"")));
}

}  // namespace
}  // namespace testing
