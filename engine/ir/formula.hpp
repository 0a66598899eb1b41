#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "symgraph/engine/ir/view.hpp"

// X(name, arguments, domain), for each `op_name` of scalar.inl and special.inl.
#define SYMGRAPH_PRIMITIVES(X) \
  X(negate, 1, any)            \
  X(abs, 1, any)               \
  X(add, 2, any)               \
  X(subtract, 2, any)          \
  X(multiply, 2, any)          \
  X(divide, 2, any)            \
  X(power, 2, any)             \
  X(maximum, 2, any)           \
  X(minimum, 2, any)           \
  X(equal, 2, any)             \
  X(not_equal, 2, any)         \
  X(less, 2, any)              \
  X(less_equal, 2, any)        \
  X(select, 3, any)            \
  X(multiply_add, 3, real)     \
  X(floor, 1, real)            \
  X(sqrt, 1, real)             \
  X(exp, 1, real)              \
  X(expm1, 1, real)            \
  X(log, 1, real)              \
  X(log1p, 1, real)            \
  X(tanh, 1, real)             \
  X(erf, 1, real)              \
  X(ceil, 1, real)             \
  X(trunc, 1, real)            \
  X(round, 1, real)            \
  X(rint, 1, real)             \
  X(cbrt, 1, real)             \
  X(log2, 1, real)             \
  X(log10, 1, real)            \
  X(sin, 1, real)              \
  X(cos, 1, real)              \
  X(tan, 1, real)              \
  X(asin, 1, real)             \
  X(acos, 1, real)             \
  X(atan, 1, real)             \
  X(sinh, 1, real)             \
  X(cosh, 1, real)             \
  X(asinh, 1, real)            \
  X(acosh, 1, real)            \
  X(atanh, 1, real)            \
  X(erfc, 1, real)             \
  X(tgamma, 1, real)           \
  X(lgamma, 1, real)           \
  X(digamma, 1, real)          \
  X(trigamma, 1, real)         \
  X(erfinv, 1, real)           \
  X(fmod, 2, any)              \
  X(hypot, 2, real)            \
  X(atan2, 2, real)            \
  X(igamma, 2, real)           \
  X(igammac, 2, real)          \
  X(random_bits, 2, integer)   \
  X(high_bits, 2, integer)     \
  X(bit_and, 2, integer)

namespace symgraph {

enum class Primitive : uint8_t {
#define SYMGRAPH_ENUMERATOR(name, arguments, domain) name,
  SYMGRAPH_PRIMITIVES(SYMGRAPH_ENUMERATOR)
#undef SYMGRAPH_ENUMERATOR
};

/// The compute types that a primitive exists for.
enum class Domain : uint8_t { any, real, integer };

struct PrimitiveInfo {
  std::string_view name;
  int arguments;
  Domain domain;
};

inline constexpr std::array primitives{
#define SYMGRAPH_INFO(name, arguments, domain) PrimitiveInfo{#name, arguments, Domain::domain},
    SYMGRAPH_PRIMITIVES(SYMGRAPH_INFO)
#undef SYMGRAPH_INFO
};

constexpr const PrimitiveInfo& info(Primitive primitive) { return primitives.at(static_cast<size_t>(primitive)); }

enum class Reduction : uint8_t { none, sum, product, max, min };

/// The primitive that joins two partial results.
Primitive combiner(Reduction reduction);
/// The result over no elements. Infinities saturate when they become integers.
double identity_of(Primitive combiner);
inline double identity_of(Reduction reduction) { return identity_of(combiner(reduction)); }

/// One value of a formula.
struct Instruction {
  enum class Kind : uint8_t {
    load,
    constant,
    convert,
    compute,
    /// Combines its argument along the formula's `row_axis` with its primitive. Every point of a row gets the total.
    reduce
  };

  Kind kind = Kind::constant;
  /// Any dtype for a load or a conversion; otherwise a compute type.
  DType dtype = DType::float32;
  Primitive primitive = Primitive::add;
  /// Earlier instructions.
  std::array<int, 3> arguments{-1, -1, -1};
  /// For a load, its place in `Formula::reads`.
  int read = -1;
  double constant = 0;
};

/// Straight-line code that runs at every point of a shape. All element-wise work, strided copies and reductions are
/// formulas, and fusing two of them is joining their code.
struct Formula {
  struct Result {
    /// An instruction of the target's dtype or, if it is reduced, of any compute type.
    int value = 0;
    /// Broadcast to `shape`, so that reduced axes have no stride. All reductions of a formula share their axes.
    View target;
    Reduction reduction = Reduction::none;
  };

  Shape shape;
  /// Each is broadcast to `shape`.
  std::vector<View> reads;
  std::vector<Instruction> code;
  std::vector<Result> results;
  /// The axis of `reduce` instructions, which only a back end with a `longest_fused_row` meets. No result of such a
  /// formula is a reduction, but a target may be broadcast along the row.
  int row_axis = -1;

  /// Adds an instruction unless an equal one is there, and returns its index.
  int emit(const Instruction& instruction);
  int emit_load(const View& view);

  /// Drops the code and the reads that no result needs.
  void prune();

  /// For each instruction, the last one that uses it; `code.size()` if a result does.
  std::vector<int> last_uses() const;

  /// Whether a result may be written over a read: they match element for element, and the read is done with first.
  bool may_overwrite(size_t result, size_t read) const;

  /// The first result that is a reduction, or null.
  const Result* reduction() const;
};

/// A line such as `v0 = load 0; v1 = exp v0; store v1`. It says everything but which views are read and written.
std::string to_string(const Formula& formula);

}  // namespace symgraph
