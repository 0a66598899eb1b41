// Element-wise operators of several inputs, and conversions.

#include "symgraph/ops/elementwise/binary.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

using Combination = Solver::Definition::Kind;
using Binary = Symbol (*)(const Operand&, const Operand&, Name);

Dims broadcast_of(R r) {
  Dims all = r.shape(0);
  for (size_t slot = 1; slot < r.inputs(); ++slot) all = r.rule.broadcast(all, r.shape(slot));
  return all;
}

Type common_type(R r, size_t first = 0) {
  for (size_t slot = first + 1; slot < r.inputs(); ++slot) r.rule.same(r.type(first), r.type(slot));
  return r.type(first);
}

void relate_arithmetic(R r) { r.output(common_type(r), broadcast_of(r)); }

void relate_comparison(R r) {
  common_type(r);
  r.output(DType::boolean, broadcast_of(r));
}

Elements spread(R r, size_t slot, const Shape& shape) {
  const Contents contents = r.contents(slot);
  return elements_at(contents, View::position(contents.shape).broadcast(shape));
}

/// Combines the inputs from the left.
template <Element (*combine)(R, const Element&, const Element&)>
Elements fold_each(R r, const Shape& shape) {
  Elements result = spread(r, 0, shape);
  for (size_t slot = 1; slot < r.inputs(); ++slot) {
    const Elements next = spread(r, slot, shape);
    for (size_t i = 0; i < result.size(); ++i) result[i] = combine(r, result[i], next[i]);
  }
  return result;
}

template <class Function>
Element of_numbers(R /*r*/, const Element& a, const Element& b) {
  return a.number && b.number ? Element(Function()(*a.number, *b.number)) : Element();
}

std::optional<int64_t> small_integer(const Element& x) {
  const bool fits = x.number && std::abs(*x.number) < 0x1p30L && *x.number == std::trunc(*x.number);
  return fits ? std::optional(static_cast<int64_t>(*x.number)) : std::nullopt;
}

Element sum_of(R r, const Element& a, const Element& b) {
  if (a.number && b.number) return *a.number + *b.number;
  if (a.number) return sum_of(r, b, a);
  return small_integer(b) ? r.defined(Combination::sum, {a}, *small_integer(b)) : r.defined(Combination::sum, {a, b});
}

Element difference_of(R r, const Element& a, const Element& b) {
  return b.number ? sum_of(r, a, -*b.number) : r.defined_part(Combination::sum, a, b);
}

Element product_of(R r, const Element& a, const Element& b) {
  return a.number && b.number ? Element(*a.number * *b.number) : r.defined(Combination::product, {a, b});
}

Element quotient_of(R r, const Element& a, const Element& b) {
  const bool is_real = is_floating(r.result_dtype().value());
  if (a.number && b.number) return (is_real ? *a.number : *a.number - std::fmod(*a.number, *b.number)) / *b.number;
  if (is_real) return {};
  return small_integer(b) > 0 ? r.defined(Combination::sum, {a}, 0, *small_integer(b))
                              : r.defined_part(Combination::product, a, b);
}

Element real_power_of(R r, const Element& a, const Element& b) {
  return a.number && b.number && is_floating(r.result_dtype().value()) ? Element(std::pow(*a.number, *b.number))
                                                                       : Element();
}

Element remainder_of(R r, const Element& a, const Element& b) {
  if (!small_integer(a) || !small_integer(b) || b.number == 0) return {};
  const int64_t rest = *small_integer(a) % *small_integer(b);
  return rest != 0 && (rest < 0) != (b.number < 0) && !r.flag("fmod") ? rest + *b.number : rest;
}

Element larger_of(R r, const Element& a, const Element& b) {
  if (a.number && b.number) return *a.number > *b.number || std::isnan(*a.number) ? a : b;
  if (a.number) return larger_of(r, b, a);
  // Exporters spell broadcasting so.
  return b.number.value_or(1) == 1 ? r.defined(Combination::broadcast, {a, b}) : Element();
}

Element smaller_of(R /*r*/, const Element& a, const Element& b) {
  if (!a.number || !b.number) return {};
  return *a.number < *b.number || std::isnan(*a.number) ? a : b;
}

Element equality_of(R r, const Element& a, const Element& b) {
  const auto differ = [](const Element& x, const Element& y) { return x.extent >= 0 && y.number && *y.number < 0; };
  return differ(a, b) || differ(b, a) ? Element(0) : of_numbers<std::equal_to<>>(r, a, b);
}

Elements fold_where(R r, const Shape& shape) {
  Elements result = spread(r, 0, shape);
  const std::array choices{spread(r, 2, shape), spread(r, 1, shape)};
  for (size_t i = 0; i < result.size(); ++i)
    result[i] = result[i].number ? choices.at(result[i].number != 0 ? 1 : 0)[i] : Element();
  return result;
}

template <Binary function>
Results combined(C c) {
  Symbol result = c[0];
  for (const Symbol& next : c.from(1)) result = function(result, next, {});
  return broadcast_to(result, c.shape());
}

// Kernels see a uint64 as the int64 of the same bits, so order and division need care.

bool is_uint64(C c) { return c.original(0).dtype() == DType::uint64; }

/// Flips the top bit, which maps the order of uint64 to that of int64 and back.
Symbol reordered(const Symbol& x) { return x + -0x1p63; }

template <Binary function, bool compares>
Results by_order(C c) {
  if (!is_uint64(c)) return combined<function>(c);
  Symbol result = reordered(c[0]);
  for (const Symbol& next : c.from(1)) result = function(result, reordered(next), {});
  return compares ? result : reordered(result);
}

Symbol bit_and(const Operand& a, const Operand& b, Name name) {
  static constexpr BinaryFunction conjunction{
      {"_bit_and", "_bit_and", "_bit_and_scalar"},
      "The bits that both have.",
      integral,
      [](const Expr& x, const Expr& y) { return Expr(Primitive::bit_and, {x, y}); }};
  return apply_binary(conjunction, a, b, name);
}

/// By 0 to 63 places, with zeros coming in.
Symbol shifted_right(const Symbol& x, const Symbol& places) {
  static constexpr BinaryFunction shift{
      {"_shift_right", "_shift_right"}, "A logical shift.", integral, [](const Expr& bits, const Expr& by) {
        return Expr(Primitive::high_bits, {bits, 64 - by});
      }};
  return apply_broadcast(shift, x, places, {});
}

/// Halving the dividend makes it fit, and leaves the quotient short by 1 at most.
Symbol unsigned_quotient(const Symbol& a, const Symbol& b) {
  const Symbol estimate = masked(greater(b, 0), shifted_right(a, scalar(1, DType::int64)) / b * 2);
  return masked(b, estimate + greater_equal(reordered(a - estimate * b), reordered(b)));
}

Results modulus(C c) {
  static constexpr BinaryFunction truncated{
      {"_fmod", "_fmod"},
      "The remainder with the sign of a.",
      numeric,
      math::fmod,
      [](const Symbol& dy, const Operand&, const Operand&, const Symbol&) { return dy; },
      [](const Symbol& dy, const Operand& a, const Operand& b, const Symbol&) { return -dy * trunc(a / b); }};
  if (is_uint64(c)) return masked(c[1], c[0] - unsigned_quotient(c[0], c[1]) * c[1]);
  const Symbol rest = apply_broadcast(truncated, c[0], c[1], {});
  if (c.flag("fmod")) return rest;
  return select(not_equal(rest, 0) * not_equal(less(rest, 0), less(c[1], 0)), rest + c[1], rest);
}

Results bit_shift(C c) {
  const Symbol x = c.wide(0);
  const Symbol by = c.wide(1);
  const Symbol fits = greater_equal(by, 0) * less(by, 8 * real(static_cast<int64_t>(size_of(c[0].dtype()))));
  const Symbol places = masked(fits, by);
  if (c.choice("direction", {"LEFT", "RIGHT"}) == 0) return masked(fits, x * power(2, places));
  // The complement of a negative number takes zeros where the number takes ones.
  const Symbol is_negative = is_uint64(c) ? scalar(0, DType::int64) : less(x, 0);
  const Symbol moved = masked(fits, shifted_right(select(is_negative, -1 - x, x), places));
  return select(is_negative, -1 - moved, moved);
}

Results power_of(C c) {
  const bool is_real = is_floating(c[0].dtype()) || is_floating(c[1].dtype());
  const Symbol base = is_real ? c.floats(0) : c.wide(0);
  const std::optional<double> exponent = c.number(1);
  if (exponent == 2) return square(base);
  if (exponent == 3) return square(base) * base;
  return exponent ? power(base, *exponent) : power(base, as(base.dtype(), c.original(1)));
}

Results clipped(C c) {
  const auto bound = [&](size_t slot, double otherwise) { return c.given(slot) ? c.number(slot) : otherwise; };
  if (bound(1, -infinity) && bound(2, infinity) && is_floating(c[0].dtype()))
    return clip(c[0], *bound(1, -infinity), *bound(2, infinity));
  const Symbol raised = c.given(1) ? maximum(c[0], as_scalar(c[1])) : c[0];
  return c.given(2) ? minimum(raised, as_scalar(c[2])) : raised;
}

struct Reinterpret {
  static constexpr std::string_view name = "_reinterpret", doc = "The same bits in another dtype.";
  DType dtype = DType::float32;

  void fields(Fields& f) { f("dtype", dtype, "A dtype of the same size."); }
  void relate(const Rule& r) const {
    const Dims shape = r.dims();
    r.input("data", r.type(every_dtype), shape);
    r.output(r.type(dtype), shape);
  }
  /// A gather copies bits, and keeps formulas from joining across the change of dtype.
  View prepare(const Binder& b) const {
    Program& program = b.program();
    const View data = program.reshape(program.dense(b.input()), {1, 1, b.input().elements()});
    View copy = b.backend().gather(program, data, program.full({1, 1, 1}, 0, DType::int64));
    copy.dtype = dtype;
    return program.reshape(copy, b.input().shape);
  }
};

Results bit_cast(C c) {
  const DType from = c.original(0).dtype();
  require(size_of(from) == size_of(c.result_dtype()), "{} and {} differ in size", from, c.result_dtype());
  return make(Reinterpret{c.result_dtype()}, {c.original(0)});
}

void relate_cast(R r) { r.output(r.dtype("to"), r.shape(0)); }

void relate_cast_like(R r) {
  r.output(r.type(1), r.shape(0));
  if (const std::optional<Contents> known = Solver::of(r.rule).input_contents(0)) r.set_contents(0, known->elements);
}

Results converted(C c) { return as(c.result_dtype(), c.original(0)); }

}  // namespace

std::span<const Form> arithmetic_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"Add A B | | C", combined<add>, relate_arithmetic, fold_each<sum_of>, true},
      {"Sub A B | | C", combined<subtract>, relate_arithmetic, fold_each<difference_of>, true},
      {"Mul A B | | C", combined<multiply>, relate_arithmetic, fold_each<product_of>, true},
      {"Div A B | | C", [](C c) -> Results { return is_uint64(c) ? unsigned_quotient(c[0], c[1]) : c[0] / c[1]; },
       relate_arithmetic, fold_each<quotient_of>, true},
      {"Mod A B | fmod:int=0 | C", modulus, relate_arithmetic, fold_each<remainder_of>, true},
      {"Pow X Y | | Z", power_of, [](R r) { r.output(broadcast_of(r)); }, fold_each<real_power_of>, true},
      {"Sum data data* | | sum", combined<add>, relate_arithmetic},
      {"Mean data data* | | mean", [](C c) -> Results { return combined<add>(c)[0] / real(std::ssize(c.from(0))); },
       relate_arithmetic},
      {"Max data data* | | max", by_order<maximum, false>, relate_arithmetic, fold_each<larger_of>, true},
      {"Min data data* | | min", by_order<minimum, false>, relate_arithmetic, fold_each<smaller_of>, true},
      {"Clip input min? max? | | output", clipped, like_first},

      {"Equal A B | | C", combined<equal>, relate_comparison, fold_each<equality_of>, true},
      {"Less A B | | C", by_order<less, true>, relate_comparison, fold_each<of_numbers<std::less<>>>, true},
      {"LessOrEqual A B | | C", by_order<less_equal, true>, relate_comparison, fold_each<of_numbers<std::less_equal<>>>,
       true},
      {"Greater A B | | C", by_order<greater, true>, relate_comparison, fold_each<of_numbers<std::greater<>>>, true},
      {"GreaterOrEqual A B | | C", by_order<greater_equal, true>, relate_comparison,
       fold_each<of_numbers<std::greater_equal<>>>, true},
      {"And A B | | C", combined<logical_and>, relate_comparison, fold_each<of_numbers<std::logical_and<>>>},
      {"Or A B | | C", combined<logical_or>, relate_comparison, fold_each<of_numbers<std::logical_or<>>>},
      {"Xor A B | | C", combined<logical_xor>, relate_comparison},
      {"Where condition X Y | | output", [](C c) -> Results { return select(c[0], c[1], c[2]); },
       [](R r) { r.output(common_type(r, 1), broadcast_of(r)); }, fold_where, true},

      {"BitwiseAnd A B | | C", combined<bit_and>, relate_arithmetic, nullptr, true},
      {"BitwiseOr A B | | C", [](C c) -> Results { return c[0] + c[1] - bit_and(c[0], c[1], {}); }, relate_arithmetic,
       nullptr, true},
      {"BitwiseXor A B | | C", [](C c) -> Results { return c[0] + c[1] - bit_and(c[0], c[1], {}) * 2; },
       relate_arithmetic, nullptr, true},
      {"BitwiseNot X | | Y", [](C c) -> Results { return -1 - c[0]; }, like_first, nullptr, true},
      {"BitShift X Y | direction:text! | Z", bit_shift, relate_arithmetic, nullptr, true},
      {"BitCast@26 input | to:dtype! | output", bit_cast, relate_cast, nullptr, true},

      // `saturate` and `round_mode` concern 8-bit floats alone.
      {"Cast input | to:dtype! saturate:int=1 round_mode:text=up@24 | output", converted, relate_cast, same_elements,
       true},
      {"CastLike input target_type | saturate:int=1 round_mode:text=up@24 | output", converted, relate_cast_like,
       nullptr, true},
  });
  return forms;
}

}  // namespace symgraph::onnx
