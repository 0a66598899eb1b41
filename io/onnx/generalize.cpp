// An expansion needs numbers for all extents, but an exported graph may leave them open. So a node is expanded for
// several sizes, and each constant that differs is fitted:
//
//     batch = 48:  Reshape(x, [144, 8])
//     batch = 7:   Reshape(x, [21, 8])    ->    Reshape(x, Concat(3 * Shape(x)[0], [8]))
//
// Two probes settle a formula, and all others must agree with it.

#include <algorithm>
#include <cmath>

#include "symgraph/graph/core/constant.hpp"
#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/io/onnx/export.hpp"

namespace symgraph::onnx {
namespace {

/// (slope * m + offset) / divisor, where m is a product of extents. Integers round down, and floats may take 1 / m.
struct Fit {
  std::vector<size_t> factors;
  bool is_inverse = false;
  double slope = 0;
  double offset = 0;
  double divisor = 1;

  double term(const Probe& probe) const {
    double product = 1;
    for (const size_t factor : factors) product *= static_cast<double>(probe.sizes[factor]);
    return is_inverse ? 1 / product : product;
  }
};

class Generalizer {
 public:
  Generalizer(const std::vector<Probe>& probes, const Symbols& extents, const Serial& start)
      : probes_(&probes), extents_(&extents), start_(&start) {}

  /// From the same value of each probe; undefined if they differ in more than constants.
  Symbol operator()(const Symbols& values) {
    const Symbol& first = values[0];
    const auto all = [&](const auto& test) { return std::ranges::all_of(values, test); };
    if (first.node().serial.value < start_->value)
      return all([&](const Symbol& each) { return each.is(first); }) ? first : Symbol();
    if (!all([&](const Symbol& each) { return each.op() == first.op() && each.index() == first.index(); })) return {};
    std::vector<const Node*> nodes;
    for (const Symbol& value : values) nodes.push_back(&value.node());
    auto found = done_.find(nodes);
    if (found == done_.end())
      found = done_.emplace(nodes, std::pair(values, Application::of(first.node()) ? form(values) : constant(values)))
                  .first;
    const Symbol& node = found->second.second;
    return node.defined() ? Node::sibling(node, first.index()) : node;
  }

 private:
  Symbol form(const Symbols& nodes) {
    const Node& first = nodes[0].node();
    const Application& application = *Application::of(first);
    const Schema& schema = application.schema();
    std::vector<Symbols> inputs;
    for (const Symbol& node : nodes) {
      inputs.push_back(inputs_in_order(node.node()));
      const auto differs = [&](const Parameter& each) {
        return Application::of(node.node())->get(each.name) != application.get(each.name);
      };
      if (inputs.back().size() != inputs[0].size() ||
          std::ranges::any_of(std::span(schema.settings).subspan(schema.arguments), differs))
        return {};
    }
    Symbols common;
    for (size_t slot = 0; slot < inputs[0].size(); ++slot) {
      Symbols each;
      for (const Symbols& list : inputs) each.push_back(list[slot]);
      const auto given = std::ranges::count_if(each, &Symbol::defined);
      common.push_back(given == std::ssize(each) ? (*this)(each) : Symbol());
      if (given > 0 && !common.back().defined()) return {};
    }
    return first.subgraphs.empty() ? application.apply(common, application.outputs(), first.name) : Symbol();
  }

  Symbol constant(const Symbols& nodes) const {
    const auto is_same = [&](const Symbol& each) {
      return attribute_key(*each.node().op) == attribute_key(*nodes[0].node().op);
    };
    if (std::ranges::all_of(nodes, is_same)) return nodes[0];
    std::vector<Contents> all;
    for (const Symbol& node : nodes) all.push_back(constant_contents(node.node()).value());
    const Shape& shape = all[0].shape;
    if (shape.rank() > 1 || std::ranges::count(all, shape, &Contents::shape) < std::ssize(all)) return {};
    const DType dtype = constant_dtype(nodes[0].node());
    Symbols entries;
    for (int64_t i = 0; i < shape.elements(); ++i) {
      std::vector<double> values;
      for (const Contents& contents : all) values.push_back(static_cast<double>(*contents.elements[i].number));
      const bool varies = std::ranges::count(values, values[0]) < std::ssize(values);
      entries.push_back(varies ? formula(values, dtype)
                               : constant_tensor(to_tensor({{1}, {all[0].elements[i]}}, dtype)));
      if (!entries.back().defined()) return {};
    }
    const Symbol vector = entries.size() == 1 ? entries[0] : apply_form("Concat", entries, {{"axis", 0}});
    return shape.empty() ? apply_form("Squeeze", {vector}) : vector;
  }

  Symbol formula(const std::vector<double>& values, DType dtype) const {
    const std::optional<Fit> fit = find_fit(values, dtype);
    if (!fit) return {};
    Symbol x = (*extents_)[fit->factors[0]];
    for (const size_t factor : std::span(fit->factors).subspan(1)) x = apply_form("Mul", {x, (*extents_)[factor]});
    const DType wide = is_floating(dtype) ? DType::float64 : DType::int64;
    const auto number = [&](double value) { return constant_tensor(Tensor::full({}, value, wide)); };
    if (is_floating(dtype)) x = apply_form("Cast", {x}, {{"to", code_of(wide)}});
    if (fit->is_inverse || fit->slope != 1) x = apply_form(fit->is_inverse ? "Div" : "Mul", {number(fit->slope), x});
    if (fit->offset != 0) x = apply_form("Add", {x, number(fit->offset)});
    if (fit->divisor != 1) x = apply_form("Div", {x, number(fit->divisor)});
    return dtype == wide ? x : apply_form("Cast", {x}, {{"to", code_of(dtype)}});
  }

  std::optional<Fit> find_fit(const std::vector<double>& values, DType dtype) const {
    constexpr size_t most_factors = 4;
    // Shorter products first.
    std::vector<std::vector<size_t>> products{{}};
    for (size_t i = 0; i < products.size() && products[i].size() < most_factors; ++i) {
      for (size_t factor = products[i].empty() ? 0 : products[i].back(); factor < extents_->size(); ++factor) {
        std::vector<size_t> longer = products[i];
        longer.push_back(factor);
        products.push_back(longer);
        for (const Fit& fit : candidates(longer, values, dtype)) {
          if (agrees(fit, values, dtype)) return fit;
        }
      }
    }
    return std::nullopt;
  }

  std::vector<Fit> candidates(const std::vector<size_t>& factors, const std::vector<double>& values,
                              DType dtype) const {
    constexpr int largest_divisor = 16;
    const Probe& first = probes_->front();
    std::vector<Fit> fits;
    for (const bool is_inverse : {false, true}) {
      Fit fit{factors, is_inverse};
      if (is_inverse && !is_floating(dtype)) continue;
      fit.slope = values[0] / fit.term(first);
      if (is_floating(dtype)) fits.push_back(fit);
      fit.slope = (values.back() - values[0]) / (fit.term(probes_->back()) - fit.term(first));
      fit.offset = values[0] - fit.slope * fit.term(first);
      if (is_floating(dtype) || fit.slope == std::round(fit.slope)) fits.push_back(fit);
    }
    for (int divisor = 2; divisor <= largest_divisor && !is_floating(dtype); ++divisor) {
      Fit fit{factors, false, 1, 0, static_cast<double>(divisor)};
      // Of the offsets that give each value, the least that gives all.
      fit.offset = -HUGE_VAL;
      for (size_t i = 0; i < values.size(); ++i)
        fit.offset = std::max(fit.offset, values[i] * divisor - fit.term((*probes_)[i]));
      // One more must fail, or the probes have not met every remainder that matters.
      Fit next = fit;
      next.offset += 1;
      if (fit.offset == 0 || !agrees(next, values, dtype)) fits.push_back(fit);
    }
    return fits;
  }

  bool agrees(const Fit& fit, const std::vector<double>& values, DType dtype) const {
    const double tolerance = !is_floating(dtype) ? 0 : dtype == DType::float64 ? 1e-14 : 2e-7;
    for (size_t i = 0; i < values.size(); ++i) {
      const double value = (fit.slope * fit.term((*probes_)[i]) + fit.offset) / fit.divisor;
      if (!(std::abs((is_floating(dtype) ? value : std::floor(value)) - values[i]) <= tolerance * std::abs(values[i])))
        return false;
    }
    return true;
  }

  const std::vector<Probe>* probes_;
  const Symbols* extents_;
  const Serial* start_;
  /// The nodes themselves are kept, so that their addresses are not used again.
  std::map<std::vector<const Node*>, std::pair<Symbols, Symbol>> done_;
};

}  // namespace

Symbols generalize(const std::vector<Probe>& probes, const Symbols& extents, const Serial& start) {
  Generalizer common(probes, extents, start);
  Symbols outputs;
  for (size_t i = 0; i < probes[0].outputs.size(); ++i) {
    Symbols each;
    for (const Probe& probe : probes) each.push_back(probe.outputs[i]);
    if (!outputs.emplace_back(common(each)).defined()) return {};
  }
  return outputs;
}

}  // namespace symgraph::onnx
