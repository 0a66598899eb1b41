#include "symgraph/executor/runtime/input_types.hpp"

#include <algorithm>
#include <cmath>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/convert.hpp"
#include "symgraph/graph/infer/solution.hpp"

namespace symgraph {
namespace {

constexpr int64_t chunk = 512;

/// Calls `test` with runs of a host tensor's elements as T, until it returns false.
template <class T, class Test>
bool all_chunks(const Tensor& tensor, const Test& test) {
  std::array<T, chunk> values;
  for (int64_t done = 0; done < tensor.elements(); done += chunk) {
    const int64_t count = std::min(chunk, tensor.elements() - done);
    convert_elements(static_cast<const std::byte*>(tensor.data()) + done * size_of(tensor.dtype()), tensor.dtype(),
                     values.data(), dtype_of<T>(), count);
    if (!test(std::span(values).first(count))) return false;
  }
  return true;
}

bool is_whole(const Tensor& tensor) {
  return all_chunks<double>(tensor, [](std::span<const double> values) {
    return std::ranges::all_of(values, [](double value) { return std::trunc(value) == value; });
  });
}

/// The first element that converting to `dtype` would change.
template <class T>
std::optional<T> first_changed(const Tensor& tensor, DType dtype) {
  std::optional<T> changed;
  all_chunks<T>(tensor, [&](std::span<const T> values) {
    std::array<T, chunk> converted;
    std::array<T, chunk> restored;
    convert_elements(values.data(), dtype_of<T>(), converted.data(), dtype, std::ssize(values));
    convert_elements(converted.data(), dtype, restored.data(), dtype_of<T>(), std::ssize(values));
    if (const auto place = std::ranges::mismatch(values, restored).in1; place != values.end()) changed = *place;
    return !changed;
  });
  return changed;
}

std::vector<std::optional<DType>> output_dtypes(const Symbol& graph, const Known& known) {
  Solution solution({&graph, 1}, known);
  solution.settle_dtypes();
  std::vector<std::optional<DType>> dtypes;
  for (const Symbol& output : graph.outputs()) dtypes.push_back(solution[output].dtype);
  return dtypes;
}

}  // namespace

DType InputTypes::choose(int variable, const Tensor& given) {
  const std::string& name = model_->variables[variable].name;
  const DType bound = model_->variables[variable].type.dtype;
  if (given.dtype() == bound || (size_of(given.dtype()) == 1 && is_floating(bound))) return bound;
  require(is_floating(bound) || !is_floating(given.dtype()), "the input \"{}\" was bound as {}, which cannot hold {}",
          name, bound, given.dtype());
  const DType wide = is_floating(bound) ? DType::float64 : DType::int64;
  const Tensor values = given.to(cpu());
  const auto refuse = [&](auto value) {
    fail(
        "the input \"{}\" holds {}, which is not a value of {}, as it was bound; give it an integer dtype in the "
        "graph, "
        "or convert it yourself",
        name, value, bound);
  };
  if (is_floating(given.dtype())) {
    // MXNet's labels and ids are floats. Other floats, such as pixels, are meant to be rounded.
    const std::optional<double> changed = is_whole(values) ? first_changed<double>(values, bound) : std::nullopt;
    if (changed && allows(variable, wide)) return wide;
    if (changed && model_->variables[variable].is_label) refuse(*changed);
    return bound;
  }
  const std::optional<int64_t> changed = first_changed<int64_t>(values, bound);
  if (changed && (first_changed<int64_t>(values, wide) || !allows(variable, wide))) refuse(*changed);
  return changed ? wide : bound;
}

bool InputTypes::allows(int variable, DType dtype) {
  if (const auto found = allowed_.find(variable); found != allowed_.end()) return found->second;
  if (model_->variables[variable].request != GradientRequest::null) return false;
  Known known;
  for (const BoundVariable& each : model_->variables) {
    known.shapes.emplace(each.name, each.type.shape);
    known.dtypes.emplace(each.name, each.type.dtype);
  }
  const std::vector<std::optional<DType>> as_bound = output_dtypes(model_->graph, known);
  known.dtypes.at(model_->variables[variable].name) = dtype;
  try {
    const bool is_allowed = output_dtypes(model_->graph, known) == as_bound;
    return allowed_[variable] = is_allowed;
  } catch (const Error&) {
    return allowed_[variable] = false;
  }
}

}  // namespace symgraph
