#include "symgraph/ops/loss/classes.hpp"

#include <cmath>

#include "symgraph/ops/indexing.hpp"

namespace symgraph::core {

Symbol is_present(const Symbol& label, double ignored) {
  const Symbol value = as(DType::float64, stop_gradient(label));
  return std::isnan(ignored) ? equal(value, value) : not_equal(value, ignored);
}

Classes::Classes(const Symbol& data, const Symbol& given, std::optional<double> ignored_label, Shape grid) {
  const Shape& shape = data.shape();
  if (grid.empty()) grid = {shape.sub(0, shape.rank() - 1).elements(), shape.back(), 1};
  scores = reshape_to(widen(data), grid);
  is_distribution = given.shape() == shape && count() > 1;
  require(is_distribution || given.shape().elements() == places().elements(),
          "the label has the shape {}, but the data has {} samples of {} classes", given.shape(), places().elements(),
          count());
  label = is_distribution ? reshape_to(as(scores.dtype(), given), grid) : reshape_to(as(DType::int64, given), places());
  present = ignored_label && !is_distribution ? as(scores.dtype(), is_present(label, *ignored_label))
                                              : full(places(), 1, scores.dtype());
}

Fraction Classes::accuracy() const {
  const auto highest = [&](const Symbol& values) { return reshape_to(argmax(values, {.axis = 1}), places()); };
  return {as(present.dtype(), equal(highest(scores), is_distribution ? highest(label) : label)) * present, present};
}

}  // namespace symgraph::core
