#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using sg::LoopValues;

sg::Symbol all_of(const LoopValues& loop) { return sg::group({sg::group(loop.outputs), sg::group(loop.states)}); }

/// h = tanh(x[t] + h * w), which stacks h * h.
Arrays recurrent_reference(const Arrays& x) {
  Array state = x[1];
  Array squares = x[0];
  for (size_t i = 0; i < squares.values.size(); ++i) {
    const size_t j = i % state.values.size();
    state.values[j] = std::tanh(x[0].values[i] + state.values[j] * x[2].values[j]);
    squares.values[i] = state.values[j] * state.values[j];
  }
  return {squares, state};
}

SAMPLE_FAMILY("control flow", [](Samples& s) {
  const Build recurrent = [](const Symbols& x) {
    const auto body = [&](const Symbols& items, const Symbols& states) -> LoopValues {
      const sg::Symbol next = sg::tanh(items[0] + states[0] * x[2]);
      return {{next * next}, {next}};
    };
    return all_of(sg::scan(body, {x[0]}, {x[1]}));
  };
  for (const int64_t turns : {0, 1, 2, 5})
    s.check(recurrent, {random({turns, 2, 3}), random({2, 3}), random({2, 3})}, recurrent_reference);
  s.rejects(recurrent, {random({4, 3}), random({3}), random({2})}, "inside");

  const Build multiply_while = [](const Symbols& x) {
    const auto body = [&](const Symbols& states) -> LoopValues {
      return {{states[1]}, {states[0] - 1, states[1] * x[2]}};
    };
    return all_of(
        sg::while_loop([](const Symbols& states) { return sg::greater(states[0], 0); }, body, {x[0], x[1]}, 3));
  };
  for (const int wanted : {0, 1, 2, 7}) {
    s.check(multiply_while, {tensor({1}, {static_cast<double>(wanted)}, sg::DType::int32), random({3}), random({3})},
            [](const Arrays& x) -> Expected {
              const double turns = std::min(x[0].values[0], 3.0);
              const auto after = [&](int64_t j, double count) { return x[1].at({j}) * std::pow(x[2].at({j}), count); };
              return Arrays{generate({3, 3}, [&](const Index& i) { return i[0] < turns ? after(i[1], i[0]) : 0; }),
                            {{1}, {x[0].values[0] - turns}},
                            generate({3}, [&](const Index& i) { return after(i[0], turns); })};
            })
        .one_way();
  }

  const Build choose = [](const Symbols& x) {
    return sg::cond(
        x[0], [&] { return sg::group({x[1] * x[2], x[1]}); }, [&] { return sg::group({sg::exp(x[2]), -x[1]}); });
  };
  for (const double predicate : {0.0, -2.0}) {
    s.check(choose, {tensor({1}, {predicate}, sg::DType::int32), random({2, 3}), random({2, 3})},
            [](const Arrays& x) -> Expected {
              if (x[0].values[0] != 0) return Arrays{map(x[1], x[2], std::multiplies()), x[1]};
              return Arrays{map(x[2], [](double v) { return std::exp(v); }), map(x[1], std::negate())};
            })
        .one_way();
  }
  s.rejects(choose, {random({2}), random({3}), random({3})}, "one element");

  // For each row, adds the row to a sum as often as its count says, doubling the sum each time that the count is 1.
  const Build nested = [](const Symbols& x) {
    const auto row = [](const Symbols& items, const Symbols& sums) -> LoopValues {
      const auto add = [&](const Symbols& now) -> LoopValues {
        sg::Symbol sum = now[1] + items[1];
        return {{}, {now[0] - 1, sg::cond(now[0] - 1, [&] { return sum; }, [&] { return sum * 2; })}};
      };
      const LoopValues inner = sg::while_loop([](const Symbols& now) { return now[0]; }, add, {items[0], sums[0]}, 4);
      return {{}, {inner.states[1]}};
    };
    return sg::scan(row, {x[0], x[1]}, {x[2]}).states[0];
  };
  s.check(nested, {tensor({3}, {2, 0, 1}, sg::DType::int32), random({3, 2}), random({2})},
          [](const Arrays& x) {
            return generate(x[2].shape, [&](const Index& i) {
              return ((x[2].at(i) + 2 * x[1].at({0, i[0]})) * 2 + x[1].at({2, i[0]})) * 2;
            });
          })
      .one_way()
      .one_size();
});

}  // namespace
}  // namespace testing
