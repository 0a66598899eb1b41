#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "symgraph/graph/fields.hpp"
#include "symgraph/graph/rule.hpp"

namespace symgraph {
class Binder;
struct Traits;
struct View;
}  // namespace symgraph

namespace SYMGRAPH_API symgraph {

/// A node's input, by position or by the name that `relate` gave it.
struct Input {
  Input(int index) : index(index) {}
  Input(size_t index) : index(static_cast<int>(index)) {}
  Input(const char* name) : name(name) {}

  int index = -1;
  std::string_view name;
};

/// What an expansion sees. Every symbol has its type here, and so has every symbol made from them.
class Expansion {
 public:
  Expansion(const Node& node, bool training) : node_(&node), training_(training) {}

  const Symbol& input(Input which = 0) const { return inputs()[index_of(which)]; }
  const std::vector<Symbol>& inputs() const;
  const TensorType& output_type(size_t index = 0) const;
  bool training() const;
  /// A number that is this node's alone, and the same in every plan of the graph.
  int64_t random_stream() const;
  /// As `Symbol::node`.
  const Node& node() const { return *node_; }

 protected:
  size_t index_of(Input which) const;

 private:
  const Node* node_;
  bool training_;
};

/// What a gradient sees. Inputs that it does not set get no gradient.
class Backward : public Expansion {
 public:
  using Expansion::Expansion;
  virtual ~Backward() = default;

  virtual Symbol output(size_t index = 0) const = 0;
  /// Zeros, if nothing depends on that output.
  virtual Symbol output_grad(size_t index = 0) const = 0;
  virtual bool has_output_grad(size_t index) const = 0;
  /// Gradients that nobody wants are dropped, so this only saves the work of building them.
  virtual bool wants(Input which) const = 0;
  /// The gradient must have the input's type.
  virtual void set(Input which, const Symbol& gradient) = 0;
};

/// An operator with its attributes. A definition is a plain struct (see `Defined`), not a subclass.
class Operator {
 public:
  struct Abilities {
    bool gradient = false;
    bool expansion = false;
    bool kernel = false;
    /// Its kernel is sequential, and runs on the CPU whatever the device.
    bool host_only = false;
  };

  virtual ~Operator() = default;

  virtual std::string_view name() const = 0;
  virtual std::string_view doc() const = 0;
  virtual Abilities abilities() const = 0;
  /// Tells apart operators that have the same name and attributes, and yet compute different things.
  virtual const void* identity() const { return nullptr; }
  virtual std::unique_ptr<Operator> clone() const = 0;
  /// An operator that is good only for reading the default of each field.
  virtual std::unique_ptr<Operator> defaults() const = 0;

  virtual void fields(Fields& f) = 0;
  virtual void relate(const Rule& r) const = 0;
  virtual void gradient(Backward& g) const = 0;
  virtual std::vector<Symbol> expand(const Expansion& e) const = 0;
  /// For the library's own kernels: sets a view for each output, or none to decline.
  virtual void prepare(const Binder& b, std::vector<View>& outputs) const = 0;
  virtual double flops(const std::vector<Shape>& inputs, const Shape& output) const = 0;
  /// For the library's own operators: what training and export must know of them.
  virtual void traits(Traits& /*t*/) const {}

 protected:
  static std::vector<Symbol> as_outputs(const Symbol& output);
  static std::vector<Symbol> as_outputs(std::vector<Symbol> outputs) { return outputs; }
};

/// Makes an Operator of a struct that has `name`, `doc` and `relate`, and any of these:
///
///     void fields(Fields&);                      // its attributes
///     Symbol expand(const Expansion&) const;     // or a vector: the operator in terms of others
///     void gradient(Backward&) const;            // without one, the gradient is that of the expansion
///     double flops(inputs, output) const;
///
/// The library's own definitions may have a kernel, `prepare`, in place of an expansion.
template <class Definition>
class Defined final : public Operator {
 public:
  explicit Defined(Definition definition) : op_(std::move(definition)) {}

  std::string_view name() const override { return op_.name; }
  std::string_view doc() const override { return op_.doc; }
  Abilities abilities() const override { return {has_gradient, has_expansion, has_kernel, is_host_only}; }
  std::unique_ptr<Operator> clone() const override { return std::make_unique<Defined>(op_); }
  std::unique_ptr<Operator> defaults() const override { return std::make_unique<Defined>(Definition{}); }

  void fields([[maybe_unused]] Fields& f) override {
    if constexpr (requires { op_.fields(f); }) op_.fields(f);
  }
  void relate(const Rule& r) const override { op_.relate(r); }
  void gradient([[maybe_unused]] Backward& g) const override {
    if constexpr (has_gradient) op_.gradient(g);
  }
  std::vector<Symbol> expand([[maybe_unused]] const Expansion& e) const override {
    if constexpr (has_expansion) return as_outputs(op_.expand(e));
    return {};
  }
  void prepare([[maybe_unused]] const Binder& b, [[maybe_unused]] std::vector<View>& outputs) const override {
    if constexpr (has_kernel) set_outputs(b, op_.prepare(b), outputs);
  }
  double flops([[maybe_unused]] const std::vector<Shape>& inputs, [[maybe_unused]] const Shape& output) const override {
    if constexpr (requires { op_.flops(inputs, output); }) return op_.flops(inputs, output);
    return 0;
  }
  void traits([[maybe_unused]] Traits& t) const override {
    if constexpr (requires { op_.traits(t); }) op_.traits(t);
  }

 private:
  static constexpr bool has_gradient = requires { &Definition::gradient; };
  static constexpr bool has_expansion = requires { &Definition::expand; };
  static constexpr bool has_kernel = requires { &Definition::prepare; };
  static constexpr bool is_host_only = requires { Definition::host_only; };
  static_assert(has_expansion || has_kernel, "an operator needs an expansion or a kernel");

  Definition op_;
};

/// A new node. Weights, labels and states that are left out of `inputs` become variables named after it.
Symbol make(std::unique_ptr<Operator> op, std::vector<Symbol> inputs, const Name& name = {});

template <class Definition>
Symbol make(Definition definition, std::vector<Symbol> inputs, const Name& name = {}) {
  std::unique_ptr<Operator> op = std::make_unique<Defined<Definition>>(std::move(definition));
  return make(std::move(op), std::move(inputs), name);
}

}  // namespace SYMGRAPH_API symgraph
