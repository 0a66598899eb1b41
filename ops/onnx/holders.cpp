// Between a form's node and the inputs and subgraphs that ONNX gives it.
//
// A holder's last `_captured` tensor inputs are what its subgraphs read from outside. `_sources0` and `_sources1` say
// what each input of a subgraph is: one of its `_formals` arguments, or else one of those.

#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

Symbol as_constant(const Setting& value, Parameter::Kind kind) {
  using enum Parameter::Kind;
  const auto holding = [&]<class T>(const std::vector<T>& all) {
    return Tensor::from(kind == integers || kind == reals || all.size() > 1 ? Shape{std::ssize(all)} : Shape(), all);
  };
  if (kind == real || kind == reals)
    return constant_tensor(holding(std::get<std::vector<double>>(value)).to(DType::float32));
  return constant_tensor(
      holding(std::get<std::vector<int64_t>>(value)).to(kind == flag ? DType::boolean : DType::int64));
}

}  // namespace

Symbol apply_holder(Application application, Symbols inputs, size_t outputs, const std::vector<Body>& bodies,
                    const Serial& start, const Name& name) {
  const Symbols& formals = bodies[0].formals;
  std::map<std::pair<const Node*, int>, int64_t> places;
  for (const Symbol& formal : formals) places.emplace(std::pair(&formal.node(), 0), places.size());
  inputs.resize(std::max(inputs.size(), application.schema().inputs.size() - 1));
  std::vector<Subgraph> subgraphs;
  for (const Body& body : bodies) {
    require(body.formals.size() == formals.size() && !body.outputs.empty(), "its subgraphs do not fit it");
    Closure closure = close_over(body.outputs, [&](const Node& node) { return node.serial.value < start.value; });
    std::vector<int64_t> sources;
    for (const Symbol& value : closure.captured) {
      const auto [place, is_new] = places.try_emplace({&value.node(), value.index()}, places.size());
      if (is_new) inputs.push_back(value);
      sources.push_back(place->second);
    }
    application.set(fmt::format("_sources{}", subgraphs.size()), sources);
    subgraphs.push_back(std::move(closure.subgraph));
  }
  application.set("_formals", std::ssize(formals)).set("_captured", std::ssize(places) - std::ssize(formals));
  return application.apply(inputs, outputs, name, std::move(subgraphs));
}

std::vector<int64_t> subgraph_sources(const Node& node, size_t subgraph) {
  const Settings settings(*Application::of(node));
  Shape sources = settings.integers(subgraph == 0 ? "_sources0" : "_sources1", 0);
  const int64_t count = settings.integer("_formals", 0) + settings.integer("_captured", 0);
  require(subgraph < node.subgraphs.size() && sources.size() == node.subgraphs[subgraph].inputs.size() &&
              std::ranges::all_of(
                  sources, [&](int64_t source) { return source < count; }),
          "its subgraph does not fit its inputs");
  return sources;
}

Symbols captured_values(const Node& node) {
  const Settings settings(*Application::of(node));
  const int64_t count =
      settings.application().schema().setting("_captured") != nullptr ? settings.integer("_captured", 0) : 0;
  const auto end = node.inputs.begin() + static_cast<int64_t>(settings.inputs());
  require(count <= end - node.inputs.begin(), "it has too few inputs");
  return {end - count, end};
}

Symbols inputs_in_order(const Node& node) {
  const Application& application = *Application::of(node);
  const std::vector<Parameter>& ports = application.schema().inputs;
  const std::vector<int64_t>& slots = application.slots();
  Symbols all(std::max<size_t>(ports.size(), slots.empty() ? 0 : slots.back() + 1));
  const size_t own = slots.size() - captured_values(node).size();
  for (size_t i = 0; i < own; ++i) all[slots[i]] = node.inputs[i];
  for (size_t slot = ports.size(); slot-- > 0;) {
    const Parameter& port = ports[slot];
    if (port.is_ours()) all.erase(all.begin() + static_cast<int64_t>(slot));
    if (port.is_ours() || port.is_tensor()) continue;
    if (const std::optional<size_t> feed = application.feed_of(port.name)) {
      all[slot] = node.inputs[slots.size() + *feed];
    } else if (const std::optional<Setting> value = application.get(port.name); value || port.is_required) {
      all[slot] = as_constant(value.value_or(std::vector<int64_t>()), value ? port.kind : Parameter::Kind::integers);
    }
  }
  while (!all.empty() && !all.back().defined()) all.pop_back();
  return all;
}

}  // namespace symgraph::onnx
