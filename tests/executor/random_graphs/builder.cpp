#include "tests/executor/random_graphs/builder.hpp"

#include <algorithm>
#include <set>
#include <symgraph/ops/core/core.hpp>

namespace testing {
namespace {

struct Noise : sg::core::SameType<sg::floating> {
  static constexpr std::string_view name = "noise", doc = "Adds a relative and an absolute error.";
  double amount = 0;
  int64_t draw = 0;

  void fields(sg::Fields& f) {
    f("amount", amount, "The largest error.");
    f("draw", draw, "Which errors.");
  }
  sg::Symbol expand(const sg::Expansion& e) const {
    const sg::Symbol& x = e.input();
    const auto error = [&](const sg::Shape& shape, int64_t which) {
      return (sg::core::uniform(e, shape, x.dtype(), 3 * draw + which) * 2 - 1) * amount;
    };
    // All elements share the error of a mean that is subtracted from them.
    return x * (1 + error(x.shape(), 0)) + error(x.shape(), 1) + error({}, 2) / 4;
  }
  void gradient(sg::Backward& g) const { g.set(0, sg::make(Noise{{}, amount, draw + 1000}, {g.output_grad()})); }
};

bool broadcasts(const sg::Shape& from, const sg::Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [](int64_t a, int64_t b) { return a == b || a == 1; });
}

}  // namespace

sg::Tensor Dice::uniform(const sg::Shape& shape, double low, double high) {
  std::vector<float> values(shape.elements());
  for (float& x : values)
    x = static_cast<float>(low + (high - low) * static_cast<double>(generator_() >> 11) * 0x1p-53);
  return sg::Tensor::from(shape, values).to(sg::DType::float64);
}

sg::Symbol Builder::discrete(const sg::Tensor& value) {
  const std::string name = "v" + std::to_string(result_.values.size());
  result_.values[name] = value.dtype() == sg::DType::float64 ? value.to(sg::DType::float32).to(dtype()) : value;
  return sg::variable(name, {value.shape(), result_.values[name].dtype()});
}

sg::Symbol Builder::continuous(const sg::Tensor& value) {
  const sg::Symbol variable = discrete(value);
  result_.continuous.push_back(variable.name());
  return rounded(variable);
}

sg::Symbol Builder::rounded(const sg::Symbol& x) const {
  return flavour_.noise == 0 ? sg::identity(x) : sg::make(Noise{{}, flavour_.noise, flavour_.noise_draw}, {x});
}

sg::Symbol Builder::fit(const Value& x, const sg::Shape& shape) {
  if (x.shape == shape) return x.symbol;
  if (shape.empty()) return op("reshape_like")({sg::tanh(sg::sum(x.symbol) / 16), weight({})});
  if (broadcasts(x.shape, shape)) return sg::broadcast_to_shape(x.symbol, shape);
  const int64_t held = x.shape.elements();
  const int64_t wanted = shape.elements();
  if (held == 0 || wanted == 0) return sg::broadcast_to_shape(sg::tanh(sg::sum(x.symbol)), shape);
  if (one_in(4)) {
    sg::Shape thinner = shape;
    thinner[below(shape.size())] = 1;
    if (thinner != shape) return sg::broadcast_to_shape(fit(x, thinner), shape);
  }
  const int64_t copies = (wanted + held - 1) / held;
  sg::Symbol flat = sg::reshape(x.symbol, {{-1}});
  if (copies > 1) flat = sg::reshape(sg::broadcast_to_shape(flat, sg::Shape{copies, held}), {{-1}});
  const int64_t begin = below(copies * held - wanted + 1);
  return sg::reshape(sg::slice_axis(flat, {0, begin, begin + wanted}), {shape});
}

sg::Symbol Builder::laid_out_anyhow(const Value& x) {
  if (x.shape.empty()) return x.symbol;
  // A formula follows the layout of its operand, but a concatenation is written afresh.
  const auto doubled = [](const sg::Symbol& part, int64_t axis) { return sg::concat({part, part}, axis); };
  const int64_t axis = below(x.shape.size());
  const auto half = [&](const sg::Symbol& both, int64_t along) {
    return sg::split(both, {.num_outputs = 2, .axis = along})[below(2)];
  };
  switch (below(6)) {
    case 0: return half(doubled(x.symbol, axis), axis);
    case 1: return half(sg::reverse(doubled(sg::reverse(x.symbol, {axis}), axis), {axis}), axis);
    case 2: return half(sg::transpose(doubled(sg::transpose(x.symbol), x.shape.rank() - 1 - axis)), axis);
    default: return x.symbol;
  }
}

RandomGraph Builder::finish() {
  output(any().symbol);
  std::set<std::string> read;
  for (auto value = pool_.rbegin(); value != pool_.rend(); ++value) {
    for (const sg::Symbol& inner : sg::group(outputs_).internals().outputs()) read.insert(inner.name());
    if (!read.contains(value->symbol.name())) output(value->symbol);
  }
  result_.graph = sg::group(outputs_);
  for (const sg::Symbol& inner : result_.graph.internals().outputs()) read.insert(inner.name());
  std::erase_if(result_.values, [&](const auto& entry) { return !read.contains(entry.first); });
  std::erase_if(result_.continuous, [&](const std::string& name) { return !read.contains(name); });
  return result_;
}

}  // namespace testing
