#include "cli/drawing.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "cli/text.hpp"

namespace symgraph::cli {
namespace {

/// For a quoted DOT label, which would otherwise read backslash escapes and HTML entities.
std::string escape(std::string_view text) {
  constexpr size_t longest = 200;
  size_t cut = std::min(text.size(), longest);
  while (cut < text.size() && (text[cut] & 0xc0) == 0x80) ++cut;
  std::string escaped;
  for (const char letter : printable(text.substr(0, cut))) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return cut < text.size() ? escaped + "..." : escaped;
}

/// Layers with weights are blue, and the others are coloured by their operator.
std::string_view colour_of(const Layer& layer, bool has_weights) {
  constexpr std::array<std::string_view, 6> pale{"#fde0c5", "#d9f0d3", "#e7d4e8", "#fff3b0", "#d1f0ef", "#fbd5df"};
  if (has_weights) return "#b9d7f2";
  size_t sum = 0;
  for (const char letter : layer.op) sum += static_cast<unsigned char>(letter);
  return pale.at(sum % pale.size());
}

std::string settings_of(const Symbol& node) {
  std::string text;
  for (const char* key : {"act_type", "pool_type", "kernel", "stride", "num_group", "mode", "scalar"}) {
    if (const auto value = node.attribute(key)) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", key, *value);
  }
  return text.empty() ? "" : "\\n" + escape(text);
}

/// Operators' names may repeat, so boxes go by number.
class Drawing {
 public:
  using Boxes = std::map<const Node*, size_t>;

  /// `variables` is null for a subgraph. Returns the box of each node.
  Boxes add_graph(const Symbol& graph, const std::vector<Layer>& layers, const Inference* variables) {
    Boxes boxes;
    std::map<const Node*, const Layer*> layer_of;
    auto layer = layers.begin();
    for (const Symbol& node : graph.internals().outputs()) {
      if (node.op().empty() || !layer_of.emplace(&node.node(), &*layer).second) continue;
      const size_t box = boxes[&node.node()] = count_++;
      dot +=
          fmt::format("  n{} [label=\"{}\\n{}{}\", fillcolor=\"{}\"];\n", box, escape(layer->name), escape(layer->op),
                      settings_of(node), colour_of(*layer, layer->inputs.size() < node.inputs().size()));
      for (const Symbol& input : node.inputs()) {
        const bool is_variable = input.op().empty();
        if (is_variable && std::ranges::count(layer->inputs, input.name()) == 0) continue;
        if (!boxes.contains(&input.node())) add_oval(boxes[&input.node()] = count_++, input.name());
        std::vector<Inferred> outputs;
        if (!is_variable) outputs = layer_of.at(&input.node())->outputs;
        if (is_variable && variables != nullptr) outputs = {(*variables)[input.name()]};
        const bool is_known = input.index() < std::ssize(outputs);
        dot += fmt::format("  n{} -> n{} [label=\" {}\"];\n", boxes[&input.node()], box,
                           is_known ? escape(shape_text(outputs[input.index()])) : "");
      }
      add_subgraphs(node, *layer, box);
      if (++layer == layers.end()) break;
    }
    return boxes;
  }

  std::string dot;

 private:
  void add_oval(size_t box, std::string_view name) {
    dot += fmt::format("  n{} [label=\"{}\", shape=oval, fillcolor=white];\n", box, escape(name));
  }

  /// Each is a frame, with dashed arrows from its results to the node that holds it.
  void add_subgraphs(const Symbol& node, const Layer& layer, size_t holder) {
    const std::vector<Symbol> subgraphs = node.subgraphs();
    for (size_t i = 0; i < subgraphs.size(); ++i) {
      dot += fmt::format("  subgraph cluster{} {{\n  label=\"{}: {}\"; style=\"rounded,dashed\"; fontname=Helvetica;\n",
                         count_++, escape(layer.name), subgraph_title(layer, i));
      const Boxes boxes = add_graph(subgraphs[i], layer.subgraphs[i], nullptr);
      dot += "  }\n";
      for (const Symbol& output : subgraphs[i].outputs()) {
        if (const auto box = boxes.find(&output.node()); box != boxes.end())
          dot += fmt::format("  n{} -> n{} [style=dashed];\n", box->second, holder);
      }
    }
  }

  size_t count_ = 0;
};

}  // namespace

std::string_view subgraph_title(const Layer& layer, size_t index) {
  // ONNX's If has its condition outside.
  const size_t conditions = layer.subgraphs.size() > 1 && !layer.op.starts_with("onnx.") ? 1 : 0;
  if (index < conditions) return "condition";
  if (layer.subgraphs.size() - conditions == 1) return "body";
  return index == conditions ? "then" : "else";
}

std::string to_dot(const Symbol& graph, const Known& known) {
  const Inference variables = infer_partial(graph, known);
  Drawing drawing;
  std::string& dot = drawing.dot;
  dot =
      "digraph {\n  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11];\n"
      "  edge [fontname=Helvetica, fontsize=10, color=gray40];\n";
  const Drawing::Boxes boxes = drawing.add_graph(graph, list_layers(graph, known), &variables);
  for (size_t i = 0; i < graph.size(); ++i) {
    dot += fmt::format("  out{} [label=\"{}\", shape=oval, fillcolor=white];\n", i, escape(variables.outputs[i].name));
    if (const auto source = boxes.find(&graph[i].node()); source != boxes.end()) {
      dot +=
          fmt::format("  n{} -> out{} [label=\" {}\"];\n", source->second, i, escape(shape_text(variables.outputs[i])));
    }
  }
  return dot + "}\n";
}

std::string to_svg(const std::string& dot) {
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;
  const File input(std::tmpfile(), std::fclose);
  const File output(std::tmpfile(), std::fclose);
  if (!input || !output || std::fwrite(dot.data(), 1, dot.size(), input.get()) != dot.size() ||
      std::fseek(input.get(), 0, SEEK_SET) != 0) {
    throw Error("cannot write a temporary file for Graphviz");
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, fileno(output.get()), STDOUT_FILENO);
  std::array<const char*, 3> command{"dot", "-Tsvg", nullptr};
  pid_t process = 0;
  const int failure = posix_spawnp(&process, command[0], &files, nullptr, const_cast<char**>(command.data()), environ);
  posix_spawn_file_actions_destroy(&files);
  if (failure != 0)
    throw Error("--svg needs Graphviz's `dot` on PATH (Debian, Ubuntu: sudo apt install graphviz); --dot does not");
  int status = 0;
  if (waitpid(process, &status, 0) != process || status != 0) throw Error("Graphviz could not draw the graph");

  std::string svg(static_cast<size_t>(lseek(fileno(output.get()), 0, SEEK_END)), '\0');
  if (pread(fileno(output.get()), svg.data(), svg.size(), 0) != std::ssize(svg))
    throw Error("cannot read Graphviz's picture");
  return svg;
}

}  // namespace symgraph::cli
