#include <limits>

#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using A = const Arrays&;

double truth(bool holds) { return holds ? 1 : 0; }

struct PromotingBinary {
  std::string name;
  double (*reference)(double, double);
  bool has_reversed_form = false;
};

SAMPLE_FAMILY("NumPy arithmetic", [](Samples& s) {
  const sg::Tensor column = tensor({2, 1}, {0.75, 2.25});
  const sg::Tensor row = tensor({3}, {0.5, 1.25, 2});
  const Array scalar{{}, {1.625}};
  for (const PromotingBinary& f : std::initializer_list<PromotingBinary>{
           {"add", [](double a, double b) { return a + b; }},
           {"subtract", [](double a, double b) { return a - b; }, true},
           {"multiply", [](double a, double b) { return a * b; }},
           {"true_divide", [](double a, double b) { return a / b; }, true},
           {"mod", std::fmod, true},
           {"power", std::pow, true},
           {"equal", [](double a, double b) { return truth(a == b); }},
           {"not_equal", [](double a, double b) { return truth(a != b); }},
           {"greater", [](double a, double b) { return truth(a > b); }},
           {"greater_equal", [](double a, double b) { return truth(a >= b); }},
           {"less", [](double a, double b) { return truth(a < b); }},
           {"less_equal", [](double a, double b) { return truth(a <= b); }},
           {"logical_and", [](double a, double b) { return truth(a != 0 && b != 0); }},
           {"logical_or", [](double a, double b) { return truth(a != 0 || b != 0); }},
           {"logical_xor", [](double a, double b) { return truth((a != 0) != (b != 0)); }}}) {
    const Reference pairwise = [f](A x) { return map(x[0], x[1], f.reference); };
    s.check(op("_npi_" + f.name), {column, row}, pairwise).one_way();
    s.check(op("_npi_" + f.name), {tensor({3}, {0, 2, 3}, DType::int32), tensor({}, {2})}, pairwise)
        .one_way()
        .values_only()
        .unlike_mxnet(f.name == "power" ? "its gradient of the exponent for a base of 0 is NaN" : "");
    s.check(op("_npi_" + f.name + "_scalar", {{"scalar", "1.625"}}), {row},
            [f, scalar](A x) { return map(x[0], scalar, f.reference); });
    if (!f.has_reversed_form) continue;
    s.check(op("_npi_r" + f.name + "_scalar", {{"scalar", "1.625"}}), {row},
            [f, scalar](A x) { return map(scalar, x[0], f.reference); });
  }
  s.check(op("_npi_arctan2"), {column, row}, [](A x) {
     return map(x[0], x[1], [](double a, double b) { return std::atan2(a, b); });
   }).one_way();

  const sg::Tensor integers = tensor({2}, {1, 3}, DType::int32);
  const sg::Tensor mask = tensor({3}, {1, 0, 1}, DType::boolean);
  s.exact(op("_npi_true_divide"), {integers, tensor({}, {2}, DType::int32)}, {{{2}, {0.5, 1.5}}}).one_way();
  s.exact(op("_npi_multiply_scalar", {{"scalar", "0.5"}, {"is_int", "False"}}), {integers}, {{{2}, {0.5, 1.5}}});
  s.exact(op("_npi_multiply"), {mask, row}, {{{3}, {0.5, 0, 2}}}).one_way();

  const sg::Tensor odd = tensor({4}, {0, 2, -infinity, not_a_number});
  s.exact(op("_npi_logical_not"), {odd}, {{{4}, {1, 0, 0, 0}}}).values_only();
  s.exact(op("_npi_isnan"), {odd}, {{{4}, {0, 0, 0, 1}}}).values_only();
  s.exact(op("_npi_isinf"), {odd}, {{{4}, {0, 0, 1, 0}}}).values_only();
  s.exact(op("_npi_isfinite"), {odd}, {{{4}, {1, 1, 0, 0}}}).values_only();

  s.exact(op("_npi_where"), {mask, column, row}, {{{2, 3}, {0.75, 1.25, 0.75, 2.25, 1.25, 2.25}}}).one_way();
  s.exact(op("_npi_where_lscalar", {{"scalar", "7"}}), {mask, row}, {{{3}, {7, 1.25, 7}}})
      .one_way()
      .unlike_mxnet("its gradient goes to the elements that were not chosen");
  s.exact(op("_npi_where_rscalar", {{"scalar", "7"}}), {mask, row}, {{{3}, {0.5, 7, 2}}})
      .one_way()
      .unlike_mxnet("its gradient goes to the elements that were not chosen");
  s.exact(op("_npi_where_scalar2", {{"x", "7"}, {"y", "8"}}), {mask}, {{{3}, {7, 8, 7}}});
});

SAMPLE_FAMILY("NumPy reductions", [](Samples& s) {
  const sg::Tensor data = tensor({2, 2}, {1, 2, 4, -2});
  const sg::Tensor mask = tensor({3, 2}, {0, 0, 0, 1, 1, 1}, DType::boolean);
  s.exact(op("_np_sum", {{"axis", "None"}}), {data}, {{{}, {5}}}).one_way();
  s.exact(op("_np_sum", {{"axis", "()"}}), {data}, {Array::of(data)});
  s.exact(op("_np_sum", {{"axis", "1"}, {"keepdims", "True"}}), {mask}, {{{3, 1}, {0, 1, 2}}}).one_way();
  s.exact(op("_np_prod", {{"axis", "0"}}), {data}, {{{2}, {4, -4}}}).one_way();
  s.exact(op("_npi_mean"), {tensor({2}, {1, 2}, DType::int32)}, {{{}, {1.5}}}).one_way();
  s.exact(op("_np_max"), {data}, {{{}, {4}}}).one_way();
  s.exact(op("_np_min", {{"axis", "-1"}}), {data}, {{{2}, {1, -2}}}).one_way();
  s.exact(op("_np_any", {{"axis", "1"}}), {mask}, {{{3}, {0, 1, 1}}}).one_way();
  s.exact(op("_np_all", {{"axis", "1"}}), {mask}, {{{3}, {0, 0, 1}}}).one_way();
  s.exact(op("_npi_var", {{"axis", "1"}, {"ddof", "1"}}), {data}, {{{2}, {0.5, 18}}})
      .one_way()
      .unlike_mxnet("its gradient is 0");
  s.exact(op("_npi_std", {{"axis", "1"}}), {data}, {{{2}, {0.5, 3}}}).one_way().unlike_mxnet("its gradient is 0");
});

SAMPLE_FAMILY("NumPy products and joins", [](Samples& s) {
  const sg::Tensor vector = tensor({2}, {1, -2});
  const sg::Tensor matrix = tensor({2, 2}, {1, 2, 3, 4});
  const sg::Tensor columns = tensor({2, 2, 1}, {1, 0, 1, 1});
  s.exact(op("_np_dot"), {vector, vector}, {{{}, {5}}});
  s.exact(op("_np_dot"), {tensor({}, {3}), vector}, {{{2}, {3, -6}}});
  s.exact(op("_np_dot"), {matrix, columns}, {{{2, 2, 1}, {1, 3, 3, 7}}});
  s.exact(op("_npi_matmul"), {matrix, vector}, {{{2}, {-3, -5}}});
  s.exact(op("_npi_matmul"), {vector, columns}, {{{2, 1}, {1, -1}}}).one_way();
  s.exact(op("_npi_matmul"), {tensor({2, 1, 1, 2}, {1, 2, 3, 5}), columns}, {{{2, 2, 1, 1}, {1, 3, 3, 8}}})
      .one_way()
      .unlike_mxnet("its gradient is wrong when both operands broadcast");
  s.rejects(op("_npi_matmul"), {matrix, random({3})}, "cannot be both 2 and 3");

  s.exact(op("_npi_concatenate"), {matrix, tensor({1, 2}, {5, 6})}, {{{3, 2}, {1, 2, 3, 4, 5, 6}}});
  s.exact(op("_npi_concatenate", {{"axis", "None"}}), {matrix, vector}, {{{6}, {1, 2, 3, 4, 1, -2}}});
});

TEST_CASE("NumPy arithmetic promotes dtypes, and an open operand follows a floating one", "[ops]") {
  const auto sum_of = [](std::optional<DType> a, std::optional<DType> b) {
    const sg::Symbol sum = op("_npi_add")({sg::variable("a", {.shape = sg::Shape{1}, .dtype = a}),
                                           sg::variable("b", {.shape = sg::Shape{1}, .dtype = b})});
    return sg::infer_partial(sum, {}).outputs[0].dtype;
  };
  CHECK(sum_of(DType::float16, DType::float32) == DType::float32);
  CHECK(sum_of(DType::int64, DType::float16) == DType::float16);
  CHECK(sum_of(DType::uint8, DType::int8) == DType::int32);
  CHECK(sum_of(DType::float64, std::nullopt) == DType::float64);
  CHECK_FALSE(sum_of(DType::boolean, std::nullopt));
  CHECK_FALSE(sum_of(std::nullopt, std::nullopt));
}

}  // namespace
}  // namespace testing
