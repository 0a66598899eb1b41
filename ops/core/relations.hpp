#pragma once

#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/convert.hpp"
#include "symgraph/graph/rule.hpp"

namespace symgraph::core {

/// States an input and an output of its dtype, and returns their shapes.
inline std::pair<Dims, Dims> relate_same_dtype(const Rule& r) {
  const Type t = r.type(any_dtype);
  const Dims data = r.dims();
  const Dims output = r.dims();
  r.input("data", t, data);
  r.output(t, output);
  return {data, output};
}

/// States that `from` broadcasts to exactly `to`.
inline void relate_broadcast_to(const Rule& r, Dims from, Dims to) { r.same_shape(r.broadcast(from, to), to); }

/// States inputs with these extents along an axis, and an output that joins them there. Returns its extent.
inline Dim relate_concat(const Rule& r, const std::vector<Dim>& extents, int64_t axis) {
  const Type t = r.type(any_dtype);
  const Dims output = r.dims();
  r.output(t, output);
  const auto [before, total, after] = r.around(output, axis);
  for (size_t i = 0; i < extents.size(); ++i) r.input("arg" + std::to_string(i), t, {before, extents[i], after});
  r.same(total, r.sum(extents));
  return total;
}

/// The dtype of labels: any, and the data's unless something says otherwise.
inline Type label_type(const Rule& r, Type data) {
  const Type label = r.type(numeric);
  r.prefer(label, data);
  return label;
}

/// Up to here a dtype holds every whole number.
inline int64_t largest_exact_integer(DType dtype) {
  switch (dtype) {
    case DType::boolean: return 1;
    case DType::bfloat16: return 1 << 8;
    case DType::float16: return 1 << 11;
    case DType::float32: return 1 << 24;
    case DType::float64: return int64_t{1} << 53;
    default: return size_of(dtype) == 8 ? INT64_MAX : static_cast<int64_t>(highest_integer(dtype));
  }
}

/// Refuses a dtype that cannot tell the entries of an axis apart.
inline void require_exact_indices(const Rule& r, Type type, Dim extent) {
  r.when_known(type, [extent](const Rule& r, DType dtype) {
    r.when_known({extent}, [dtype](const Rule&, const Shape& known) {
      require(known[0] - 1 <= largest_exact_integer(dtype), "{} cannot hold every index of {} entries exactly", dtype,
              known[0]);
    });
  });
}

}  // namespace symgraph::core
