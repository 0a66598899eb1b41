#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/drawing.hpp"
#include "cli/text.hpp"

namespace symgraph::cli {
namespace {

/// A sum that knows whether any of its terms was unknown.
struct Total {
  double sum = 0;
  bool complete = true;

  template <class Number>
  void add(const std::optional<Number>& term) {
    sum += static_cast<double>(term.value_or(0));
    complete &= term.has_value();
  }
  std::string_view qualifier() const { return complete ? "" : "at least "; }
};

/// Unknown is `?`, and nothing is blank.
template <class Number>
std::string cell(const std::optional<Number>& number, std::string (*format)(Number)) {
  if (!number) return "?";
  return *number == 0 ? "" : format(*number);
}

/// The layers of its subgraphs follow it, indented. Their figures are for one turn, and are part of its own.
void add_rows(Table& table, const Layer& layer, const std::string& margin) {
  std::vector<std::string> shapes;
  for (const Inferred& output : layer.outputs) shapes.push_back(shape_text(output));
  const bool all_alike = shapes.size() > 1 && shapes == std::vector(shapes.size(), shapes[0]);
  table.add({margin + layer.name, layer.op,
             all_alike ? fmt::format("{} x {}", shapes.size(), shapes[0]) : fmt::format("{}", fmt::join(shapes, " ")),
             cell(layer.parameters, group_digits), cell(layer.flops, abbreviate),
             fmt::format("{}", fmt::join(layer.inputs, ", "))});
  for (size_t i = 0; i < layer.subgraphs.size(); ++i) {
    table.add({fmt::format("{}  {}:", margin, subgraph_title(layer, i)), "", "", "", "", ""});
    for (const Layer& inner : layer.subgraphs[i]) add_rows(table, inner, margin + "    ");
  }
}

}  // namespace

void ShowCommand::operator()() const {
  require_separate_files({dot, svg}, {files.graph, files.params});
  const Model model(files);
  if (!dot.empty() || !svg.empty()) {
    const std::string description = to_dot(model.graph, model.known(known));
    if (!svg.empty()) write_file(svg, to_svg(description));
    if (!dot.empty()) write_file(dot, description);
    return;
  }
  const std::vector<Layer> layers = list_layers(model.graph, model.known(known));

  constexpr auto right = Table::Align::right;
  Table table({{"Layer"}, {"Operator"}, {"Output"}, {"Parameters", right}, {"FLOPs", right}, {"Inputs"}});
  Total parameters;
  Total flops;
  for (const Layer& layer : layers) {
    add_rows(table, layer, "");
    parameters.add(layer.parameters);
    flops.add(layer.flops);
  }
  print(table.text());
  print(fmt::format("\nLayers: {}\nParameters: {}{}\nFLOPs: {}{}\n", layers.size(), parameters.qualifier(),
                    group_digits(static_cast<int64_t>(parameters.sum)), flops.qualifier(), abbreviate(flops.sum)));
  if (!parameters.complete || !flops.complete)
    print("Give the inputs' shapes with --shape NAME=1,3,224,224 for the rest.\n");
}

}  // namespace symgraph::cli
