#include "symgraph/executor/compiler/control_flow.hpp"

#include <algorithm>

#include "symgraph/engine/tensor/memory.hpp"
#include "symgraph/executor/compiler/compile.hpp"
#include "symgraph/executor/runtime/control_kernels.hpp"
#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/ops/elementwise.hpp"

namespace symgraph {
namespace {

/// What a routine's kernels assume of the start of each input and output, in elements.
int64_t alignment_of(const Program& program, DType dtype, int64_t elements) {
  const bool is_free = program.backend().device() == cpu() || elements == 1;
  return is_free ? 1 : static_cast<int64_t>(gpu_alignment / size_of(dtype));
}

/// Row-major, as a routine wants each input.
View as_argument(Program& program, const View& view) {
  View dense = program.dense(view);
  return dense.offset % alignment_of(program, view.dtype, view.elements()) == 0 ? dense
                                                                                : program.map(dense, view.dtype);
}

/// Memory in which each entry of the first axis can be an input or an output of a routine.
View allocate_stack(Program& program, const TensorType& type) {
  const int64_t turns = type.shape[0];
  const int64_t elements = type.shape.elements() / turns;
  const int64_t alignment = alignment_of(program, type.dtype, elements);
  const int64_t stride = divide_up(elements, alignment) * alignment;
  View stack = View::dense(program.allocate(type.dtype, {turns, stride}).buffer, type.dtype, type.shape,
                           row_major(type.shape.rank()));
  if (turns > 1) stack.strides[0] = stride;
  return stack;
}

/// The view itself if its items are fit already, as they are when it is reversed or repeats one item.
View as_sequence(Program& program, const View& view) {
  const View item = view.sliced(0, 0, 1);
  const int64_t alignment = alignment_of(program, view.dtype, item.elements());
  if (view.buffer != View::positions && item.is_row_major() && view.offset % alignment == 0 &&
      view.strides[0] % alignment == 0) {
    return view;
  }
  View stack = allocate_stack(program, {view.shape, view.dtype});
  program.store(view, stack);
  return stack;
}

int64_t stride_in_bytes(const View& stack) { return stack.strides[0] * static_cast<int64_t>(size_of(stack.dtype)); }

/// The key of a node's subgraphs, from which their own nodes count.
Expr inner_key(const Binder& b, int64_t stream) {
  return {Primitive::random_bits, {Expr(b.random_key()) + static_cast<double>(stream), -1.0}};
}

/// A reversed loop starts with the key that the forward one ended with.
View first_turn_key(const Binder& b, const LoopSpec& spec) {
  constexpr auto step = static_cast<double>(turn_key_step);
  Expr key = inner_key(b, spec.stream);
  if (spec.reverse)
    key =
        spec.is_limited ? key + (Expr(b.inputs().back()) - 1) * step : key + static_cast<double>(spec.turns - 1) * step;
  return b.program().map(key, DType::int64);
}

/// In place of a key that nothing reads.
View no_key() { return View::position({}); }

}  // namespace

Routine ControlFlowCompiler::compile(const Binder& b, const Subgraph& subgraph, size_t first_invariant) const {
  const Mode mode = b.program().options().training ? Mode::training : Mode::inference;
  return {compile_subgraph(*model_, subgraph, first_invariant, mode, b.node().name), subgraph.inputs.size()};
}

std::vector<View> ControlFlowCompiler::loop(const Binder& b, const LoopSpec& spec) const {
  Program& program = b.program();
  const std::vector<Subgraph>& subgraphs = b.node().subgraphs;
  const Subgraph& body = subgraphs[0];
  const int64_t varying = spec.states + spec.sequences;
  const bool has_condition = subgraphs.size() > 1;
  const bool may_end_early = has_condition || spec.is_limited;

  CompiledLoop loop{
      .spec = spec, .device = b.backend().device(), .inputs = body.inputs.size(), .body = compile(b, body, varying)};
  if (has_condition) loop.condition = compile(b, subgraphs[1], varying);
  if (may_end_early) {
    const std::vector<Symbol> states(body.inputs.begin(), body.inputs.begin() + spec.states);
    loop.copy = compile(b, {states, states});
  }
  const bool is_random = loop.body.is_random() || (has_condition && loop.condition->is_random());
  if (is_random) {
    const DefinitionScope scope(b.node());
    const Symbol key = placeholder("key", TensorType{{}, DType::int64});
    loop.advance = compile(b, {{key}, {key + static_cast<double>(spec.reverse ? -turn_key_step : turn_key_step)}});
  }

  std::vector<View> reads;
  for (int64_t i = 0; i < std::ssize(body.inputs); ++i) {
    const bool is_sequence = i >= spec.states && i < varying;
    reads.push_back((is_sequence ? as_sequence : as_argument)(program, b.inputs()[i]));
    if (is_sequence) loop.item_strides.push_back(stride_in_bytes(reads.back()));
  }
  reads.push_back(is_random ? first_turn_key(b, spec) : no_key());
  if (spec.is_limited) reads.push_back(program.dense(b.inputs().back()));

  const auto add_states = [&](std::vector<View>& views) {
    for (int64_t i = 0; i < spec.states; ++i) views.push_back(program.allocate(reads[i].dtype, reads[i].shape));
  };
  std::vector<View> outputs;
  add_states(outputs);
  for (const int64_t is_padded : spec.is_padded) {
    const View& stack = outputs.emplace_back(allocate_stack(program, b.output_type(outputs.size())));
    loop.stack_strides.push_back(stride_in_bytes(stack));
    if (may_end_early && is_padded != 0) program.store(0, stack);
  }
  std::vector<View> writes = outputs;
  add_states(writes);
  for (const DType cell : {DType::int64, DType::boolean, DType::int64}) writes.push_back(program.allocate(cell, {}));
  if (has_condition) outputs.push_back(writes.back());
  program.launch(loop_kernel(std::move(loop)), std::move(reads), std::move(writes));
  return outputs;
}

std::vector<View> ControlFlowCompiler::branch(const Binder& b, int64_t stream) const {
  Program& program = b.program();
  Routine first = compile(b, b.node().subgraphs[0]);
  Routine second = compile(b, b.node().subgraphs[1]);
  std::vector<View> reads;
  for (const View& input : b.inputs()) reads.push_back(as_argument(program, input));
  const size_t operands = reads.size() - 1;
  const bool is_random = first.is_random() || second.is_random();
  reads.insert(reads.end() - 1, is_random ? program.map(inner_key(b, stream), DType::int64) : no_key());
  std::vector<View> outputs;
  for (const auto& [shape, dtype] : b.node().types) outputs.push_back(program.allocate(dtype, shape));
  program.launch(branch_kernel(std::move(first), std::move(second), operands, b.backend().device()), std::move(reads),
                 outputs);
  return outputs;
}

}  // namespace symgraph
