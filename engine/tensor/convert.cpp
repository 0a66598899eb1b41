#include "symgraph/engine/tensor/convert.hpp"

#include <algorithm>
#include <array>

#include "symgraph/engine/scalar/kernel_language.hpp"

namespace symgraph {
namespace {

using symgraph_kernel::BFloat16;
using symgraph_kernel::Bool;
using symgraph_kernel::convert;
using symgraph_kernel::Half;

template <class From, class To>
void convert_strided(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t count) {
  const auto* source = static_cast<const From*>(from);
  auto* target = static_cast<To*>(to);
  if (from_stride == 1 && to_stride == 1) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) target[i] = convert<To>(source[i]);
  } else if (from_stride == 0 && to_stride == 1 && count > 0) {
    const To value = convert<To>(*source);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) target[i] = value;
  } else {
    for (int64_t i = 0; i < count; ++i) target[i * to_stride] = convert<To>(source[i * from_stride]);
  }
}

template <class Choose>
Converter by_dtype(DType dtype, Choose choose) {
  switch (dtype) {
    case DType::float16: return choose(Half{}, float{});
    case DType::bfloat16: return choose(BFloat16{}, float{});
    case DType::float32: return choose(float{}, float{});
    case DType::float64: return choose(double{}, double{});
    case DType::int8: return choose(int8_t{}, int64_t{});
    case DType::uint8: return choose(uint8_t{}, int64_t{});
    case DType::int32: return choose(int32_t{}, int64_t{});
    case DType::int64: return choose(int64_t{}, int64_t{});
    case DType::boolean: return choose(Bool{}, int64_t{});
  }
  return nullptr;
}

}  // namespace

Converter converter(DType from, DType to) {
  if (from != compute_type(from)) {
    return by_dtype(from, []<class Stored, class Wide>(Stored, Wide) { return &convert_strided<Stored, Wide>; });
  }
  return by_dtype(from, [to]<class Stored, class Wide>(Stored, Wide) {
    return by_dtype(to, []<class To, class Unused>(To, Unused) { return &convert_strided<Wide, To>; });
  });
}

void convert_elements(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  constexpr int64_t chunk = 512;
  const Converter load = converter(from_dtype, compute_type(from_dtype));
  const Converter store = converter(compute_type(from_dtype), to_dtype);
  alignas(int64_t) std::array<std::byte, chunk * sizeof(int64_t)> wide;
  for (int64_t done = 0; done < count; done += chunk) {
    const int64_t size = std::min(chunk, count - done);
    load(static_cast<const std::byte*>(from) + done * size_of(from_dtype), 1, wide.data(), 1, size);
    store(wide.data(), 1, static_cast<std::byte*>(to) + done * size_of(to_dtype), 1, size);
  }
}

}  // namespace symgraph
