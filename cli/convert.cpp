#include <algorithm>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"

namespace symgraph::cli {

void ConvertCommand::operator()() const {
  if (has_extension(out, ".onnx")) {
    require_separate_files({out}, {files.graph, files.params});
    const Model model(files);
    const Symbol exported = model.declared_inputs.empty() ? inference_graph(model.graph) : model.graph;
    // A label may have been given its shape, but is gone now.
    Known kept = known;
    const std::vector<std::string> names = list_variables(exported);
    for (const std::string& name : list_variables(model.graph)) {
      if (std::ranges::count(names, name) > 0) continue;
      kept.shapes.erase(name);
      kept.dtypes.erase(name);
    }
    save_onnx(exported, model.weights, out, kept);
    return;
  }
  if (!files.params.empty() || !known.shapes.empty() || !known.dtypes.empty())
    throw UsageError("--params, --shape and --type are for writing a .onnx file");
  if (out.ends_with(".json")) {
    save(load(files.graph, files.options), out);
  } else if (graph.empty()) {
    // Without a graph, only the prefixes tell arguments from auxiliary states.
    save_tensors(load_tensors(files.graph, {.keep_prefixes = true}), out);
  } else {
    const Model model({.graph = graph, .params = files.graph});
    save_weights(model.graph, model.weights, out);
  }
}

}  // namespace symgraph::cli
