#include "symgraph/engine/shape.hpp"

#include <algorithm>
#include <ostream>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

std::string list_extents(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) {
    if (!text.empty()) text += ", ";
    if (extent == unknown_extent) {
      text += '?';
    } else if (const std::string_view name = extent_name(extent); !name.empty()) {
      text += name;
    } else {
      text += extent == run_time_extent ? "*" : std::to_string(extent);
    }
  }
  return text;
}

}  // namespace

bool Shape::complete() const {
  return std::ranges::all_of(*this, [](int64_t extent) { return extent >= 0; });
}

int64_t Shape::elements() const {
  // Empty axes are left out of the check, so that no stride of an empty tensor overflows either.
  int64_t product = 1;
  bool is_empty = false;
  for (const int64_t extent : *this) {
    if (extent < 0) fail("the shape {} has an unknown or negative extent", *this);
    is_empty |= extent == 0;
    if (extent > 0 && __builtin_mul_overflow(product, extent, &product)) fail("the shape {} is too large", *this);
  }
  return is_empty ? 0 : product;
}

size_t TensorType::bytes() const {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(shape.elements(), size_of(dtype), &bytes)) fail("a tensor of {} is too large", *this);
  return bytes;
}

std::string to_string(const Shape& shape) {
  return fmt::format("({}{})", list_extents(shape), shape.rank() == 1 ? "," : "");
}

std::string to_string(const TensorType& type) { return fmt::format("{}[{}]", type.dtype, list_extents(type.shape)); }

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

std::ostream& operator<<(std::ostream& out, const TensorType& type) { return out << to_string(type); }

}  // namespace symgraph
