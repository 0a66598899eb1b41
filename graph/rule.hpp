#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "symgraph/graph/fed.hpp"

namespace symgraph {
class Solver;
}  // namespace symgraph

namespace SYMGRAPH_API symgraph {

/// An extent that may not be known yet. Arithmetic on it states a relation that holds in every direction.
struct Dim {
  Dim(int64_t number) : id(number) {}
  Dim(Solver* solver, int id) : solver(solver), id(id) {}

  /// Null for a plain number, which `id` then is.
  Solver* solver = nullptr;
  int64_t id;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);

/// A run of axes whose length may not be known yet.
struct Dims {
  int id;
};

/// A dtype that may not be known yet.
struct Type {
  int id;
};

/// A shape made of runs of axes and single ones: `{batch, channels, 3}`.
struct Pattern {
  struct Part {
    Part(int64_t extent) : part(Dim(extent)) {}
    Part(Dim axis) : part(axis) {}
    Part(Dims run) : part(run) {}
    std::variant<Dim, Dims> part;
  };

  Pattern(std::initializer_list<Part> list) : parts(list) {}
  Pattern(Dims run) : parts{run} {}
  Pattern(const std::vector<Dim>& axes) : parts(axes.begin(), axes.end()) {}
  Pattern(const std::vector<int64_t>& extents) : parts(extents.begin(), extents.end()) {}

  std::vector<Part> parts;
};

/// The dtypes that a `Type` may turn out to be.
struct DTypeSet {
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits |= 1U << static_cast<unsigned>(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits >> static_cast<unsigned>(dtype) & 1U) != 0; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits |= bits;
    return other;
  }

  unsigned bits = 0;
};

inline constexpr DTypeSet floating{DType::float16, DType::bfloat16, DType::float32, DType::float64};
/// These leave out uint64, since kernels compute in int64.
inline constexpr DTypeSet integral{DType::int8,  DType::uint8,  DType::int16, DType::uint16,
                                   DType::int32, DType::uint32, DType::int64};
inline constexpr DTypeSet numeric = floating | integral;
inline constexpr DTypeSet any_dtype = numeric | DTypeSet{DType::boolean};

/// What an operator states its inputs, its outputs and their relations to. It only states facts, so it cannot favour a
/// direction; the solver draws every conclusion that follows. Names are for messages and must be string literals.
class Rule {
 public:
  explicit Rule(Solver& solver) : solver_(&solver) {}

  /// A new extent, of which nothing is known.
  Dim dim(std::string_view name = {}) const;
  /// An extent that an attribute sets. One that is fed stays open until run time.
  Dim dim(std::string_view name, int64_t extent) const;
  Dim dim(std::string_view name, const Fed<int64_t>& extent) const;
  /// An extent that depends on the data. The operator's expansion must work it out, and feed it to an attribute.
  Dim run_time_dim(std::string_view name = {}) const;
  /// The number of elements of the tensor behind the node's `index`th fed value. Ask after stating the inputs.
  Dim feed_size(size_t index) const;
  /// A run of any number of axes, or that many single ones.
  Dims dims() const;
  std::vector<Dim> dims(size_t count) const;
  /// The parts as one run.
  Dims join(const Pattern& pattern) const;
  /// A new dtype, which is one of these.
  Type type(DTypeSet allowed) const;
  Type type(DType dtype) const { return type(DTypeSet{dtype}); }

  // The inputs, in order. All but a plain one become new variables when a caller leaves them out.
  void input(std::string name, Type type, const Pattern& shape) const;
  /// A learned weight.
  void parameter(std::string name, Type type, const Pattern& shape) const;
  /// What a loss layer compares its data with.
  void label(std::string name, Type type, const Pattern& shape) const;
  /// An auxiliary state. Its new value is an extra output, after all others, which training writes back.
  void state(std::string name, Type type, const Pattern& shape) const;

  // The outputs, in order.
  void output(Type type, const Pattern& shape, std::string name = "output") const;
  /// One that the operator's symbol leaves out.
  void hidden_output(Type type, const Pattern& shape, std::string name) const;

  /// What to add to the message of a shape conflict at this node: `advice`, then `subject`.
  void advise(std::string_view advice, std::string_view subject) const;

  /// States that both are equal.
  void same(Dim a, Dim b) const;
  void same_shape(const Pattern& a, const Pattern& b) const;
  void same(Type a, Type b) const;

  /// Extents that stay related to their operands, in every direction.
  Dim rank(Dims shape) const;
  Dim sum(const std::vector<Dim>& terms) const;
  Dim product(const std::vector<Dim>& factors) const;
  Dim elements(Dims shape) const;
  /// How many windows of `span` elements, `stride` apart, fit in an extent; rounded up if the last may stick out.
  Dim windows(Dim extent, int64_t span, int64_t stride, bool round_up = false) const;
  /// NumPy's rule. Nothing flows backward through it.
  Dims broadcast(Dims a, Dims b) const;

  struct Around {
    Dims before;
    Dim axis;
    Dims after;
  };
  /// Cuts a shape at an axis, which counts from the end if it is negative.
  Around around(Dims shape, int64_t axis) const;

  /// States more once the rank is known.
  void when_ranked(Dims shape, std::function<void(const Rule&, const std::vector<Dim>&)> then) const;
  /// States more once all the extents are known. It works in one direction only, so prefer a relation.
  void when_known(std::vector<Dim> extents, std::function<void(const Rule&, const Shape&)> then) const;
  void when_known(Dims shape, std::function<void(const Rule&, const Shape&)> then) const;
  void when_known(Type type, std::function<void(const Rule&, DType)> then) const;
  /// Runs when nothing more follows from the whole graph: the place to choose a default.
  void finally(std::function<void(const Rule&)> then) const;
  /// Runs after those defaults, and only if every variable's shape is known: for a guess that must not flow into one.
  void as_last_resort(std::function<void(const Rule&)> then) const;
  /// Makes `type` the same as `other` if nothing else settles it.
  void prefer(Type type, Type other) const;
  /// Makes `shape` fit the pattern if nothing else settles it.
  void prefer(Dims shape, const Pattern& other) const;

  /// The value, if it is settled by now.
  std::optional<int64_t> known(Dim extent) const;
  std::optional<DType> known(Type type) const;

 private:
  friend class symgraph::Solver;

  Solver* solver_;
};

/// An axis as a number from 0, where a negative one counts from the end. Throws if it is out of range.
int normalize_axis(int64_t axis, size_t rank);

}  // namespace SYMGRAPH_API symgraph
