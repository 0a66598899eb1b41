// Random integers, indices and orders.

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/indexing/axes.hpp"
#include "symgraph/ops/random.hpp"
#include "symgraph/ops/reduce.hpp"
#include "symgraph/ops/shape/open_shape.hpp"

namespace symgraph {
namespace {

struct RandomInteger {
  static constexpr std::string_view name = "_random_randint", doc = "Evenly distributed integers.";
  /// Up to here a float64 draw can reach every integer.
  static constexpr double largest = 0x1p52;
  int64_t low = 0;
  int64_t high = 1;
  std::optional<Shape> shape;
  DType dtype = DType::int32;

  static void traits(Traits& t) { t.is_random = true; }
  void fields(Fields& f) {
    f("low", low, "The least value.").required().between(-largest, largest);
    f("high", high, "One more than the greatest.").required().between(-largest, largest);
    f("shape", shape, "As for _zeros.");
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const {
    r.output(r.type(dtype), open_shape(r, shape));
    require(low < high, "there is no integer from {} to below {}", low, high);
    const int64_t most = core::largest_exact_integer(dtype);
    const bool lacks_sign = is_unsigned(dtype) || dtype == DType::boolean;
    const int64_t least = lacks_sign ? 0 : -most - (is_floating(dtype) ? 0 : 1);
    require(low >= least && high - 1 <= most, "{} cannot hold every integer from {} to below {}", dtype, low, high);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol fraction = core::uniform(e, e.output_type().shape, DType::float64);
    return core::as(dtype,
                    core::as(DType::int64, fraction * static_cast<double>(high - low)) + static_cast<double>(low));
  }
};

struct MultinomialOp : Multinomial {
  static constexpr std::string_view name = "_sample_multinomial",
                                    doc = "Indices along the last axis, drawn in proportion to the data.";

  static void traits(Traits& t) { t.is_random = true; }
  void fields(Fields& f) {
    f("shape", shape, "The shape of the draws from each distribution. One draw from a vector has the shape (1,).")
        .at_least(0);
    f("get_prob", get_prob, "Add the logarithm of the data at each index as a second output, which has a gradient.");
    f("dtype", dtype, "The dtype of the indices.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims batch = r.dims();
    const Dim classes = r.dim("classes");
    r.input("data", t, {batch, classes});
    const Dims output = at_least_vector(r, {batch, r.join(shape)});
    r.output(r.type(dtype), output);
    if (get_prob) r.output(t, output, "log_probability");
    core::require_exact_indices(r, r.type(dtype), classes);
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const Shape& given = e.input().shape();
    const int64_t rows = given.sub(0, given.rank() - 1).elements();
    require(given.back() > 0, "there are no classes to draw from");
    const Symbol weights = core::reshape_to(e.input(), {rows, 1, given.back()});
    const Symbol bounds = cumsum(stop_gradient(weights), {.axis = 2, .dtype = DType::float64});
    const Symbol total = core::slice_along(bounds, 2, given.back() - 1, 1);
    const Symbol points = core::uniform(e, {rows, Shape(shape).elements(), 1}, DType::float64) * total;
    // A class is the number of bounds, the last aside, that its point has passed.
    const Symbol passed = less_equal(core::slice_along(bounds, 2, 0, given.back() - 1), points);
    const Symbol classes = core::as(DType::int64, core::sum_over(passed, {2}));
    std::vector<Symbol> outputs{core::as(dtype, classes)};
    if (get_prob) outputs.push_back(log(core::gather(core::move_axis(weights, 2, 1), classes, 1)));
    for (Symbol& output : outputs) output = core::reshape_to(output, e.output_type().shape);
    return outputs;
  }
};

struct Shuffle {
  static constexpr std::string_view name = "_shuffle", doc = "The entries of the first axis in a random order.";

  static void traits(Traits& t) { t.is_random = true; }
  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dims shape = r.join({r.dim(), r.dims()});
    r.input("data", t, shape);
    r.output(t, shape);
  }
  static Symbol expand(const Expansion& e) {
    const int64_t count = e.input().shape()[0];
    const Symbol order = core::sorted_indices(core::uniform(e, {count}, DType::float64), 0, false, count);
    return core::gather(e.input(), core::along_axis(order, 0, e.input().rank()), 0);
  }
};

}  // namespace

Symbol sample_multinomial(const Symbol& probabilities, const Multinomial& attributes, Name name) {
  return make(MultinomialOp{attributes}, {probabilities}, name);
}

Symbol shuffle(const Symbol& data, Name name) { return make(Shuffle{}, {data}, name); }

void add_discrete_ops(Registry& ops) {
  ops.add<RandomInteger>({"random_randint", "_npi_random_randint"});
  ops.add<MultinomialOp>({"sample_multinomial"});
  ops.add<Shuffle>({"shuffle", "_npi_shuffle"});
}

}  // namespace symgraph
