#include "tests/stand_in/array.hpp"

#include <cstring>
#include <numeric>

namespace stand_in {
namespace {

#include "symgraph/engine/scalar/element.inl"

using symgraph::DType;

template <class Visit>
auto with_elements(const Array& array, Visit visit) {
  switch (array.dtype) {
    case DType::float16: return visit(static_cast<Half*>(array.address));
    case DType::bfloat16: return visit(static_cast<BFloat16*>(array.address));
    case DType::float32: return visit(static_cast<float*>(array.address));
    case DType::int32: return visit(static_cast<int32_t*>(array.address));
    default: return visit(static_cast<double*>(array.address));
  }
}

double rounded_to_tf32(double value) {
  return same_bits<float>(same_bits<uint32_t>(static_cast<float>(value)) & 0xffffe000);
}

}  // namespace

std::vector<int64_t> offsets_of(const std::vector<int64_t>& extents, const std::vector<int64_t>& strides) {
  std::vector<int64_t> offsets{0};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    std::vector<int64_t> inner;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < extents[axis]; ++i) inner.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(inner);
  }
  return offsets;
}

int64_t Array::elements() const { return std::reduce(extents.begin(), extents.end(), int64_t{1}, std::multiplies()); }

size_t Array::bytes() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) last += (extents[axis] - 1) * strides[axis];
  return (last + 1) * with_elements(*this, [](const auto* elements) { return sizeof(*elements); });
}

bool Array::overlaps(const Array& other) const {
  return static_cast<std::byte*>(address) + bytes() > other.address &&
         static_cast<std::byte*>(other.address) + other.bytes() > address;
}

std::vector<double> Array::load(bool as_tf32) const {
  std::vector<double> values;
  with_elements(*this, [&](const auto* elements) {
    for (const int64_t offset : offsets_of(extents, strides)) values.push_back(widen(elements[offset]));
  });
  if (as_tf32 && dtype == DType::float32) {
    for (double& value : values) value = rounded_to_tf32(value);
  }
  return values;
}

void Array::store(const std::vector<double>& values) const {
  expect(std::ssize(values) == elements(), "a result has {} elements, and its tensor {}", values.size(), elements());
  with_elements(*this, [&](auto* elements) {
    for (size_t i = 0; const int64_t offset : offsets_of(extents, strides)) narrow(values[i++], elements[offset]);
  });
}

void use_workspace(Access& access, void* workspace, size_t bytes, size_t alignment) {
  access.open(workspace, bytes, alignment);
  std::memset(workspace, 0xff, bytes);
}

}  // namespace stand_in
