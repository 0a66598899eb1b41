// Our loops and branches as Scan, Loop and If. Ours give the stacks and then the states, and ONNX's the reverse.

#include <algorithm>

#include "symgraph/graph/core/constant.hpp"
#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/io/onnx/export.hpp"

namespace symgraph::onnx {
namespace {

Symbols with_first_last(Symbols values, int64_t count) {
  std::ranges::rotate(values, values.begin() + count);
  return values;
}

Symbol condition_of(S s, const Symbols& arguments) {
  return s.op("Reshape", {s.cast(s.subgraph(0, arguments, s.input_types)[0], DType::boolean)});
}

Translation foreach_of(S s) {
  const auto sequences = std::ssize(s.list("in_data_locs"));
  const auto states = std::ssize(s.list("in_state_locs"));
  Symbols inputs(s.inputs.begin(), s.inputs.begin() + sequences + states);
  std::vector<Inferred> types = s.input_types;
  for (int64_t i = 0; i < sequences; ++i) {
    if (s.rank(i) == 1) inputs[i] = s.op("Unsqueeze", {s[i]}, {{"axes", 1}});
    types[i].shape = s.rank(i) == 1 ? Shape{1} : s.shape(i).sub(1, s.rank(i));
  }
  const Serial start;
  Symbols arguments = s.inputs;
  std::generate_n(arguments.begin(), inputs.size(), [&] { return placeholder(s.node.name); });
  const Body body{with_first_last({arguments.begin(), arguments.begin() + std::ssize(inputs)}, sequences),
                  with_first_last(s.subgraph(0, arguments, types), s.integer("num_out_data"))};
  const Symbol scan = apply_holder(Application(*find_schema("Scan")).set("num_scan_inputs", sequences),
                                   with_first_last(inputs, sequences), body.outputs.size(), {body}, start, s.node.name);
  return with_first_last(scan.outputs(), states);
}

Translation while_loop_of(S s) {
  const int64_t stacks = s.integer("num_out_data");
  const Symbol limit = s.number(static_cast<double>(s.integer("max_iterations")), DType::int64);
  std::vector<int64_t> states = s.list("func_var_locs");
  Symbols inputs{limit, condition_of(s, s.inputs), {}};
  for (int64_t& state : states) inputs.push_back(s[state = s.list("func_input_locs")[state]]);

  const Serial start;
  Body body{{placeholder("turn"), placeholder("proceeds")}};
  Symbols arguments = s.inputs;
  for (const int64_t state : states) arguments[state] = body.formals.emplace_back(placeholder(s.node.name));
  body.outputs = with_first_last(s.subgraph(1, arguments, s.input_types), stacks);
  for (size_t i = 0; i < states.size(); ++i) arguments[states[i]] = body.outputs[i];
  body.outputs.insert(body.outputs.begin(), condition_of(s, arguments));
  const Symbol loop =
      apply_holder(Application(*find_schema("Loop")), inputs, body.outputs.size() - 1, {body}, start, s.node.name);
  Symbols outputs = with_first_last(loop.outputs(), std::ssize(states));
  // Our stacks have zeros for the turns that did not run.
  for (int64_t i = 0; i < stacks; ++i) {
    Symbol& stack = outputs[i];
    // After no turn at all, a runtime cannot tell the shape of a turn's output.
    Shape shape = s.output_types[i].shape.value_or(Shape(1, unknown_extent));
    if (shape.complete() && shape.elements() > 0) {
      shape[0] = -1;
      stack = s.op("Reshape", {stack}, {{"shape", shape}});
    }
    const Symbol missing = s.op("Sub", {limit, s.op("Shape", {stack}, {{"end", 1}})});
    stack = s.op("Pad",
                 {stack, s.op("Concat", {constant_tensor(Tensor::zeros({1}, DType::int64)), missing}, {{"axis", 0}})},
                 {{"axes", 0}});
  }
  return outputs;
}

Translation cond_of(S s) {
  const Symbol condition = condition_of(s, s.inputs);
  const Serial start;
  const std::vector<Body> branches{{{}, s.subgraph(1, s.inputs, s.input_types)},
                                   {{}, s.subgraph(2, s.inputs, s.input_types)}};
  return apply_holder(Application(*find_schema("If")), {condition}, branches[0].outputs.size(), branches, start,
                      s.node.name);
}

}  // namespace

std::span<const Translator> control_translators() {
  static constexpr auto all =
      std::to_array<Translator>({{" _foreach ", foreach_of}, {" _while_loop ", while_loop_of}, {" _cond ", cond_of}});
  return all;
}

}  // namespace symgraph::onnx
