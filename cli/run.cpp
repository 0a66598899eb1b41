#include <fmt/format.h>

#include <algorithm>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/text.hpp"

namespace symgraph::cli {
namespace {

std::string output_key(size_t index) { return fmt::format("output{}", index); }

bool has_dtype_hints(const Symbol& graph) {
  return std::ranges::any_of(graph.internals().outputs(), [](const Symbol& value) {
    return value.op().empty() && value.attribute("dtype").has_value();
  });
}

/// The dtypes to bind the inputs with: their own, except where the weights or the graph's hints say otherwise.
DTypeMap choose_dtypes(const Model& model, const TensorMap& inputs) {
  Known given;
  for (const auto& [name, input] : inputs) {
    given.shapes[name] = input.shape();
    given.dtypes[name] = input.dtype();
  }
  for (const std::string& name : model.declared_inputs) {
    if (!inputs.contains(name) && !model.weights.contains(name))
      throw Error(fmt::format("--inputs lacks the model's input \"{}\"", name));
  }
  const Inference declared =
      model.declared_inputs.empty() ? Inference() : infer_partial(model.graph, model.known({.shapes = given.shapes}));
  for (const std::string& name : model.declared_inputs) {
    if (inputs.contains(name) && declared[name].dtype) given.dtypes[name] = *declared[name].dtype;
  }
  if (!model.declared_inputs.empty()) return given.dtypes;
  try {
    infer_partial(model.graph, model.known(given));
    return given.dtypes;
  } catch (const Error&) {
    if (model.weights.empty() && !has_dtype_hints(model.graph)) throw;
  }
  // A conflict that is not about the inputs' dtypes is thrown again here.
  for (const Inferred& argument : infer_partial(model.graph, model.known({.shapes = given.shapes})).arguments) {
    if (argument.dtype && inputs.contains(argument.name)) given.dtypes[argument.name] = *argument.dtype;
  }
  return given.dtypes;
}

/// An array of the input file replaces a weight of the same name. Auxiliary states cannot be inputs, so they move.
void settle_roles(Model& model, TensorMap& inputs) {
  for (const auto& [name, input] : inputs) model.weights.erase(name);
  for (const std::string& name : model.graph.list_auxiliary_states()) model.weights.insert(inputs.extract(name));
}

/// Inference needs no label, nor whatever would prepare one.
void drop_absent_labels(Model& model, const TensorMap& inputs) {
  model.graph = without_absent_labels(
      model.graph, [&](const std::string& name) { return inputs.contains(name) || model.weights.contains(name); });
}

void require_all_values(const Executor& net, const Model& model) {
  std::vector<std::string> missing;
  for (const std::string& name : list_variables(model.graph)) {
    if (net.parameters().contains(name) && !model.weights.contains(name)) missing.push_back(name);
  }
  if (!missing.empty()) throw Error(fmt::format("missing from both --inputs and --params: {}", quote(missing)));
}

std::vector<Tensor> load_head_gradients(const std::string& path, size_t outputs) {
  if (path.empty()) return {};
  TensorMap arrays = load_tensors(path);
  std::vector<Tensor> heads(outputs);
  for (size_t i = 0; i < outputs; ++i) {
    if (const auto array = arrays.extract(output_key(i))) heads[i] = array.mapped();
  }
  if (!arrays.empty()) {
    throw Error(fmt::format("\"{}\" has an array \"{}\", but head gradients are called output0{}", path,
                            arrays.begin()->first, outputs > 1 ? " to " + output_key(outputs - 1) : ""));
  }
  return heads;
}

}  // namespace

void RunCommand::operator()() const {
  require_separate_files({out, grads}, {files.graph, files.params, inputs, head_grads});
  Model model(files);
  TensorMap arrays = model.load_arrays(inputs);
  const std::vector<Tensor> heads = load_head_gradients(head_grads, model.graph.size());
  settle_roles(model, arrays);
  if (grads.empty()) drop_absent_labels(model, arrays);

  BindOptions options = engine;
  options.parameters = model.weights;
  options.dtypes = choose_dtypes(model, arrays);
  options.train = !grads.empty();
  for (const auto& [name, array] : arrays) {
    options.inputs[name] = array.shape();
    if (options.train && is_floating(options.dtypes.at(name))) options.gradients[name] = GradientRequest::write;
  }
  Executor net = symgraph::bind(model.graph, options);
  require_all_values(net, model);

  TensorMap outputs;
  for (const Tensor& output : net.forward(arrays, train || options.train ? Mode::training : Mode::inference)) {
    outputs.emplace(output_key(outputs.size()), output);
  }
  if (options.train) {
    if (!net.gradients().empty()) net.backward(heads);
    save_tensors(net.gradients(), grads);
  }
  save_tensors(outputs, out);
}

}  // namespace symgraph::cli
