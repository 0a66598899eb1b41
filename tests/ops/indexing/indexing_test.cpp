// The core's gather, scatter and sort, reached through an operator that is defined here as a user would define one.

#include <algorithm>
#include <numeric>

#include "symgraph/ops/core/core.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

struct Smallest {
  static constexpr std::string_view name = "smallest", doc = "The smallest entries of axis 1, and their indices.";
  int64_t count = 0;

  void fields(sg::Fields& f) { f("count", count, "How many."); }
  void relate(const sg::Rule& r) const {
    const sg::Type t = r.type(sg::numeric);
    const sg::Dim outer = r.dim();
    const sg::Dim inner = r.dim();
    r.input("data", t, {outer, r.dim(), inner});
    r.output(t, {outer, count, inner});
    r.output(r.type(sg::DType::int64), {outer, count, inner}, "indices");
  }
  std::vector<sg::Symbol> expand(const sg::Expansion& e) const {
    const sg::Symbol indices = sg::core::sorted_indices(e.input(), 1, false, count);
    return {sg::core::gather(e.input(), indices, 1), indices};
  }
};

TEST_CASE("sorting is stable, and gathering and scattering follow its indices", "[ops]") {
  const sg::Shape shape{3, 5000, 2};
  const Array data = map(Array::of(random(shape, -100, 100)), [](double x) { return std::round(x); });
  for (const sg::DType dtype : {sg::DType::float32, sg::DType::float64, sg::DType::int8}) {
    for (const int64_t count : {1, 70, 5000}) {
      INFO(dtype << " " << count);
      Array indices = generate({3, count, 2}, [](const Index&) { return 0; });
      Array chosen = map(data, [](double) { return 0; });
      for_each_index({3, 2}, [&](const Index& line) {
        std::vector<int64_t> order(shape[1]);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {},
                                 [&](int64_t j) { return data.values[(line[0] * shape[1] + j) * 2 + line[1]]; });
        for (int64_t j = 0; j < count; ++j) {
          indices.values[(line[0] * count + j) * 2 + line[1]] = static_cast<double>(order[j]);
          chosen.values[(line[0] * shape[1] + order[j]) * 2 + line[1]] = 1;
        }
      });
      sg::Executor net = sg::bind(sg::make(Smallest{count}, {sg::variable("x")}),
                                  {.parameters = {{"x", tensor(shape, data.values, dtype)}}, .train = true});
      const std::vector<sg::Tensor> outputs = net.forward();
      CHECK(difference(Array::of(outputs[1]), indices) == 0);
      CHECK(difference(Array::of(outputs[0]), generate(indices.shape, [&](const Index& i) {
                         return data.at({i[0], std::lround(indices.at(i)), i[2]});
                       })) == 0);
      if (!sg::is_floating(dtype)) continue;
      net.backward();
      CHECK(difference(Array::of(net.gradients().at("x")), chosen) == 0);
    }
  }
}

TEST_CASE("a slice may have the largest of steps", "[ops]") {
  const sg::Symbol last = sg::slice(sg::variable("x"), {{INT64_MAX}, {INT64_MIN}, {INT64_MIN}});
  CHECK(values(evaluate(last, {{"x", tensor({2, 2}, {1, 2, 3, 4})}})[0]) == std::vector<double>{3, 4});
  CHECK(evaluate(last, {{"x", tensor({0}, {})}})[0].shape() == sg::Shape{0});
}

}  // namespace
}  // namespace testing
