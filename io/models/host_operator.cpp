#include "symgraph/io/host_operator.hpp"

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/mxnet/json.hpp"
#include "symgraph/io/register_operator.hpp"

namespace symgraph {
namespace {

using Definition = std::shared_ptr<const HostOperator>;

/// Launches `function` on dense copies of the node's inputs. `sort` deals the tensors, inputs first, into a call.
std::vector<View> launch_host(const Binder& b, size_t results, const std::function<void(const HostCall&)>& function,
                              HostCall settings, std::function<void(HostCall&, std::span<const Tensor>)> sort) {
  Program& program = b.program();
  std::vector<View> reads;
  std::vector<View> writes;
  for (const View& input : b.inputs()) reads.push_back(program.dense(input));
  for (size_t i = 0; i < results; ++i)
    writes.push_back(program.allocate(b.output_type(i).dtype, b.output_type(i).shape));
  settings.training = b.training();
  const auto run = [=, sort = std::move(sort), node = program.origins[program.origin].description](const Call& launch) {
    std::vector<Tensor> tensors;
    for (const View& view : reads) {
      const void* read_only = launch.operands[tensors.size()];
      tensors.push_back(Tensor::borrow(read_only, view.shape, view.dtype));
    }
    for (const View& view : writes)
      tensors.emplace_back(Tensor::borrow(launch.operands[tensors.size()], view.shape, view.dtype)).fill(0);
    HostCall call = settings;
    sort(call, tensors);
    try {
      function(call);
    } catch (const Error& error) {
      throw NodeError(node + ": " + error.what());
    }
  };
  program.launch_on_host({.name = "host operator", .run = run}, reads, writes);
  return writes;
}

std::vector<Tensor> take(std::span<const Tensor>& tensors, size_t count) {
  const auto first = tensors.first(count);
  tensors = tensors.subspan(count);
  return {first.begin(), first.end()};
}

/// A host operator or its gradient, which takes its inputs, its outputs and their gradients.
class Hosted final : public Operator {
 public:
  enum class Direction : uint8_t { forward, backward };

  explicit Hosted(const HostOperator& op)
      : op_(std::make_shared<const HostOperator>(op)),
        name_(std::string(custom_prefix) + op.name),
        attributes_(op.attributes) {
    require(!op.name.empty() && op.forward && !op.inputs.empty() && !op.outputs.empty(),
            "a host operator needs a name, a forward function, an input and an output");
  }

  std::string_view name() const override { return name_; }
  std::string_view doc() const override { return "Runs the program's own function on the CPU."; }
  Abilities abilities() const override {
    return {.gradient = is_forward() && op_->backward, .kernel = true, .host_only = true};
  }
  const void* identity() const override { return is_forward() ? &op_->forward : &op_->backward; }
  std::unique_ptr<Operator> clone() const override { return std::make_unique<Hosted>(*this); }
  /// No value counts as a default, so a saved graph does not depend on what is registered when it is loaded.
  std::unique_ptr<Operator> defaults() const override {
    auto unset = std::make_unique<Hosted>(*this);
    for (auto& [key, value] : unset->attributes_) value.clear();
    return unset;
  }

  void fields(Fields& f) override {
    for (auto& [key, value] : attributes_) f(key, value, "");
  }

  void relate(const Rule& r) const override {
    std::vector<Port> ports;
    const auto add_input = [&](const std::string& name) {
      ports.push_back({r.type(any_dtype), r.dims()});
      r.input(name, ports.back().type, ports.back().shape);
    };
    std::ranges::for_each(op_->inputs, add_input);
    if (!is_forward()) {
      for (const std::string& name : op_->outputs) add_input(name);
      for (const std::string& name : op_->outputs) add_input(name + "_grad");
      for (size_t i = 0; i < op_->inputs.size(); ++i) r.output(ports[i].type, ports[i].shape, op_->inputs[i] + "_grad");
      return;
    }
    for (const std::string& name : op_->outputs) {
      const Port output = op_->types ? Port{r.type(any_dtype), r.dims()} : ports[0];
      r.output(output.type, output.shape, name);
      ports.push_back(output);
    }
    if (op_->types) settle_outputs(r, ports, {});
  }

  void gradient(Backward& g) const override {
    std::vector<Symbol> operands = g.inputs();
    for (size_t i = 0; i < op_->outputs.size(); ++i) operands.push_back(g.output(i));
    for (size_t i = 0; i < op_->outputs.size(); ++i) operands.push_back(g.output_grad(i));
    auto reverse = std::make_unique<Hosted>(*this);
    reverse->direction_ = Direction::backward;
    const Symbol gradients = make(std::unique_ptr<Operator>(std::move(reverse)), std::move(operands));
    for (size_t i = 0; i < op_->inputs.size(); ++i) {
      if (is_floating(g.input(i).dtype())) g.set(i, gradients[i]);
    }
  }

  std::vector<Symbol> expand(const Expansion& /*e*/) const override { return {}; }

  void prepare(const Binder& b, std::vector<View>& outputs) const override {
    const auto sort = [op = op_](HostCall& call, std::span<const Tensor> tensors) {
      call.inputs = take(tensors, op->inputs.size());
      call.outputs = take(tensors, op->outputs.size());
      if (tensors.empty()) return;
      call.output_gradients = take(tensors, op->outputs.size());
      call.input_gradients = take(tensors, op->inputs.size());
    };
    outputs = launch_host(b, (is_forward() ? op_->outputs : op_->inputs).size(),
                          is_forward() ? op_->forward : op_->backward, {.attributes = attributes_}, sort);
  }

  double flops(const std::vector<Shape>& /*inputs*/, const Shape& /*output*/) const override { return 0; }

 private:
  struct Port {
    Type type;
    Dims shape;
  };

  bool is_forward() const { return direction_ == Direction::forward; }

  /// Waits for one input's type after another, and then asks for the outputs'.
  void settle_outputs(const Rule& r, const std::vector<Port>& ports, const std::vector<TensorType>& known) const {
    if (known.size() == op_->inputs.size()) {
      const std::vector<TensorType> types = op_->types(known, attributes_);
      require(types.size() == op_->outputs.size(), "it has {} outputs, but gave {} types", op_->outputs.size(),
              types.size());
      for (size_t i = 0; i < types.size(); ++i) {
        r.same(ports[known.size() + i].type, r.type(types[i].dtype));
        r.same_shape(ports[known.size() + i].shape, types[i].shape);
      }
      return;
    }
    r.finally([type = ports[known.size()].type](const Rule& later) { later.prefer(type, later.type(DType::float32)); });
    r.when_known(ports[known.size()].shape, [=, this](const Rule& shaped, const Shape& shape) {
      shaped.when_known(ports[known.size()].type, [=, this](const Rule& typed, DType dtype) {
        std::vector<TensorType> more = known;
        more.push_back({shape, dtype});
        settle_outputs(typed, ports, more);
      });
    });
  }

  Definition op_;
  std::string name_;
  Attributes attributes_;
  Direction direction_ = Direction::forward;
};

}  // namespace

Symbol HostOperator::operator()(std::vector<Symbol> arguments, const Name& node_name) const {
  return make(std::unique_ptr<Operator>(std::make_unique<Hosted>(*this)), std::move(arguments), node_name);
}

void register_operator(const HostOperator& op) { register_operator(std::make_unique<Hosted>(op)); }

}  // namespace symgraph
