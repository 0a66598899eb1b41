#include <malloc.h>

#include <algorithm>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using Values = std::vector<double>;

TEST_CASE("a loop can branch on a value, and take the gradient of the path that it took", "[evaluate]") {
  for (const double start : {3.0, 40.0, 0.5}) {
    const sg::Symbol x = sg::concrete(tensor({1}, {start}));
    sg::Symbol y = x;
    double factor = 1;
    while (sg::value(y).item() < 100) {
      y = y * 2;
      factor *= 2;
    }
    const sg::Symbol slope = sg::grad(sg::square(y), {x});
    CHECK(sg::value(slope).item() == 2 * factor * factor * start);
    CHECK(sg::value(sg::grad(slope, {x})).item() == 2 * factor * factor);
  }
}

TEST_CASE("evaluate forgets the history", "[evaluate]") {
  const sg::Symbol x = sg::concrete(tensor({2}, {1, 2}));
  const sg::Symbol both = sg::evaluate(sg::group({x * 3, 1 - x}));
  CHECK(values(sg::value(both[1])) == Values{0, -1});
  CHECK(values(sg::value(sg::grad(both[0] * x, {x}))) == Values{3, 6});
}

TEST_CASE("numbers keep their meaning beside every dtype", "[evaluate]") {
  for (const sg::DType dtype : {sg::DType::float16, sg::DType::float32, sg::DType::float64, sg::DType::int32}) {
    for (const double number : {0.1, 2.5, 70000.0}) {
      const sg::Tensor data = tensor({3}, {0, 3, 8}, dtype);
      const auto formula = [&](const sg::Symbol& x) { return (number - x * number) / number; };
      CHECK(difference(sg::value(formula(sg::concrete(data))),
                       evaluate(formula(sg::variable("x")), {{"x", data}})[0]) == 0);
    }
  }
}

TEST_CASE("a random node keeps its numbers, and another has its own", "[evaluate]") {
  const sg::Symbol x = sg::concrete(sg::Tensor::full({200}, 1));
  const sg::Symbol dropped = sg::dropout(x);
  const Values first = values(sg::value(dropped + 0, {.mode = sg::Mode::training}));
  CHECK(std::ranges::count(first, 0) > 60);
  CHECK(std::ranges::count(first, 2) > 60);
  CHECK(values(sg::value(sg::grad(sg::relu(x) * 0 + dropped, {x}))) == first);
  CHECK(values(sg::value(sg::dropout(x) + 0, {.mode = sg::Mode::training})) != first);
  CHECK(values(sg::value(sg::dropout(x))) == Values(200, 1));
}

TEST_CASE("a gradient goes through each value in the mode that it was computed in", "[evaluate]") {
  const sg::Symbol x = sg::concrete(sg::Tensor::full({200}, 1));
  const sg::Symbol predicted = sg::dropout(x) * 3;
  sg::value(predicted);
  const sg::Symbol trained = sg::dropout(predicted);
  const Values forward = values(sg::value(trained, {.mode = sg::Mode::training}));
  CHECK(std::ranges::count(forward, 6) > 60);
  CHECK(values(sg::value(sg::grad(trained, {x}))) == forward);

  const sg::Symbol shared = sg::dropout(x);
  const sg::Symbol first = shared + 1;
  const sg::Symbol second = shared + 2;
  sg::value(first);
  sg::value(second, {.mode = sg::Mode::training});
  CHECK(values(sg::value(sg::grad(first, {x}))) == Values(200, 1));
  CHECK_REFUSES("both in inference and in training", sg::value(sg::grad(first + second, {x})));
}

TEST_CASE("BatchNorm's statistics move once for each node", "[evaluate]") {
  const auto vector = [](double value) { return sg::concrete(tensor({1}, {value})); };
  const sg::Symbol x = sg::concrete(tensor({2, 1}, {2, 6}));
  const sg::Symbol mean = vector(0);
  for (const double expected : {2.0, 3.0}) {
    const sg::Symbol y = sg::batch_norm({x, vector(1), vector(0), mean, vector(1)}, {.eps = 0, .momentum = 0.5});
    CHECK(values(sg::value(y, {.mode = sg::Mode::training})) == Values{-1, 1});
    CHECK(values(sg::value(sg::grad(y, {x}))) == Values{0, 0});
    CHECK(sg::value(mean).item() == expected);
  }
  const sg::Inputs inputs{x, vector(1), vector(0), mean, vector(1)};
  const sg::Symbol old = sg::batch_norm(inputs, {.momentum = 0.5});
  sg::value(old, {.mode = sg::Mode::training});
  sg::value(sg::grad(old + sg::batch_norm(inputs, {.momentum = 0.5}), {x}));
  CHECK(sg::value(mean).item() == 3.75);
}

TEST_CASE("gradient descent by hand converges in flat memory", "[evaluate]") {
  const sg::Symbol target = sg::concrete(tensor({3}, {1, -2, 3}));
  sg::Symbol w = sg::concrete(tensor({3}, {0, 0, 0}));
  const auto descend = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      w = sg::evaluate(w - sg::grad(sg::sum(sg::square(w - target)), {w}) * (0.1 + 1e-6 * step));
    }
    return static_cast<int64_t>(mallinfo2().uordblks);
  };
  const int64_t warm = descend(10);
  CHECK(descend(5000) - warm < 20'000);
  CHECK(difference(sg::value(w), sg::value(target)) < 1e-12);
}

TEST_CASE("mistakes name the node, and concrete symbols also bind", "[evaluate]") {
  const sg::Symbol x = sg::concrete(tensor({1, 2}, {1, 2}), "x");
  CHECK_REFUSES("\"fc_weight\" (variable", sg::value(sg::fully_connected(x, {.num_hidden = 1}, "fc")));
  CHECK_REFUSES("\"product\" (dot", sg::value(sg::dot(x, x, {}, "product")));
  CHECK_REFUSES("has 2 outputs", sg::value(sg::group({x, x})));
  CHECK(values(sg::bind(x * 2, {}).forward()[0]) == Values{2, 4});
}

}  // namespace
}  // namespace testing
