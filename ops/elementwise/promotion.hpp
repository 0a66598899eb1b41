#pragma once

// Result dtypes that follow from the operands', for operators that take a mixture.

#include <functional>

#include "symgraph/engine/tensor/convert.hpp"
#include "symgraph/graph/rule.hpp"

namespace symgraph {

/// Where two dtypes meet in MXNet: a floating one wins over any integer, and otherwise the one that holds both.
inline DType promoted(DType a, DType b) {
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (size_of(a) < size_of(b)) std::swap(a, b);
  if (is_floating(a)) return size_of(a) == size_of(b) ? DType::float32 : a;
  const bool holds_both = is_unsigned(a) == is_unsigned(b) || (is_unsigned(b) && size_of(a) > size_of(b));
  if (holds_both) return a;
  return size_of(a) < 4 ? DType::int32 : DType::int64;
}

/// The type that `choose` makes of two others. Operands that nothing settles follow a floating one, or each other.
inline Type combined_type(const Rule& r, Type a, Type b, std::function<DType(DType, DType)> choose) {
  const Type result = r.type(any_dtype);
  // Open operands come out as floats, whose dtype may as well flow on.
  const bool keeps_floats = choose(DType::float64, DType::float64) == DType::float64 &&
                            choose(DType::float16, DType::float16) == DType::float16;
  r.when_known(a, [=, choose = std::move(choose)](const Rule& r, DType first) {
    r.when_known(b, [=](const Rule& r, DType second) { r.same(result, r.type(choose(first, second))); });
  });
  r.finally([=](const Rule& r) {
    const std::optional<DType> first = r.known(a);
    const std::optional<DType> second = r.known(b);
    if ((first && second) || !is_floating(first.value_or(second.value_or(DType::float32)))) return;
    r.same(a, b);
    if (keeps_floats && is_floating(r.known(result).value_or(DType::float32))) r.same(result, a);
  });
  return result;
}

/// The type that `choose` makes of another.
inline Type derived_type(const Rule& r, Type from, std::function<DType(DType)> choose) {
  return combined_type(r, from, from, [choose = std::move(choose)](DType dtype, DType) { return choose(dtype); });
}

/// What division and averages give.
inline DType real_type(DType dtype) { return is_floating(dtype) ? dtype : DType::float32; }

}  // namespace symgraph
