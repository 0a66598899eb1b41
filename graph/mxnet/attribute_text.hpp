#pragma once

#include <string>
#include <string_view>

#include "symgraph/graph/fields.hpp"

namespace symgraph {

/// How a JSON file spells an unknown extent: as 0, or as -1, which leaves 0 and `()` their true meaning.
enum class ShapeDialect : uint8_t { classic, numpy };

/// Sets the member. `None` unsets an optional one and leaves any other as it is. No locale affects this.
void parse_field(const Field& field, std::string_view text, ShapeDialect dialect);

/// Text that `parse_field` turns back into exactly this value.
std::string print_field(const Field& field, ShapeDialect dialect);

/// Such as `tuple of ints`.
std::string describe_type(const Field& field);

/// Throws if a number is out of the field's bounds.
void check_bounds(const Field& field);

/// Whether the classic dialect cannot spell this shape.
bool needs_numpy_dialect(const std::optional<Shape>& shape);

}  // namespace symgraph
