#include <algorithm>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/attributes.hpp"
#include "symgraph/graph/mxnet/json.hpp"

namespace symgraph {
namespace {

using Code = std::pair<std::string_view, DType>;

constexpr std::array dtype_codes{Code{"0", DType::float32},  Code{"1", DType::float64}, Code{"2", DType::float16},
                                 Code{"3", DType::uint8},    Code{"4", DType::int32},   Code{"5", DType::int8},
                                 Code{"6", DType::int64},    Code{"7", DType::boolean}, Code{"8", DType::int16},
                                 Code{"9", DType::uint16},   Code{"10", DType::uint32}, Code{"11", DType::uint64},
                                 Code{"12", DType::bfloat16}};

std::optional<DType> parse_dtype_code(std::string_view text) {
  if (text == "-1") return std::nullopt;
  const auto* found = std::ranges::find(dtype_codes, text, &Code::first);
  return found != dtype_codes.end() ? found->second : parse_dtype(text);
}

/// MXNet has no named extents, so their names are user attributes.
std::string extent_key(size_t axis) { return fmt::format("__extent{}__", axis); }

}  // namespace

Attributes saved_attributes(const Node& node, ShapeDialect dialect) {
  Attributes all = node.op ? spell_attributes(*node.op, dialect) : Attributes();
  if (std::optional<Shape> shape = node.hints.shape) {
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      if ((*shape)[axis] < unknown_extent)
        all.emplace(extent_key(axis), extent_name(std::exchange((*shape)[axis], unknown_extent)));
    }
    all.emplace("__shape__", print_field({.member = &shape}, dialect));
  }
  if (node.hints.dtype)
    all.emplace("__dtype__", std::ranges::find(dtype_codes, *node.hints.dtype, &Code::second)->first);
  all.insert(node.annotations.begin(), node.annotations.end());
  return all;
}

void annotate(Node& node, std::string key, std::string value, ShapeDialect dialect) {
  if (node.is_variable() && key == "__shape__") {
    parse_field({.member = &node.hints.shape}, value, dialect);
  } else if (node.is_variable() && key == "__dtype__") {
    node.hints.dtype = parse_dtype_code(value);
  } else {
    node.annotations.insert_or_assign(std::move(key), std::move(value));
  }
  for (size_t axis = 0; node.hints.shape && axis < node.hints.shape->size(); ++axis) {
    int64_t& extent = (*node.hints.shape)[axis];
    if (extent != unknown_extent) continue;
    if (const auto name = node.annotations.extract(extent_key(axis))) extent = named_extent(name.mapped());
  }
}

ShapeDialect dialect_of_name(std::string_view op) {
  return op.starts_with("_np") ? ShapeDialect::numpy : ShapeDialect::classic;
}

ShapeDialect dialect_for(const Node& node) {
  const auto needs_numpy = [](const Field& field) {
    const auto* shape = std::get_if<std::optional<Shape>*>(&field.member);
    return shape != nullptr && needs_numpy_dialect(**shape);
  };
  const bool numpy =
      node.op ? std::ranges::any_of(fields_of(*node.op), needs_numpy) : needs_numpy_dialect(node.hints.shape);
  return numpy ? ShapeDialect::numpy : dialect_of_name(node.op ? node.op->name() : "");
}

}  // namespace symgraph
