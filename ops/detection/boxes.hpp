#pragma once

// The arithmetic of boxes, for expansions. A tensor of boxes is held as its four columns, so that each formula runs
// along whole vectors, and broadcasts.

#include <array>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/detection.hpp"

namespace symgraph::detection {

using Boxes = std::array<Symbol, 4>;

/// The most that an attribute may count, so that products of two cannot overflow.
inline constexpr double most_entries = 1 << 30;

/// The base of operators whose outputs are targets or choices, through which no gradient flows.
struct NoGradient {
  static void gradient(Backward& /*g*/) {}
};

Field& format_field(Fields& f, std::string_view name, BoxFormat& format, std::string_view doc);
void require_entries(std::string_view attribute, size_t entries, size_t expected);

/// `x` where the condition is not zero, and elsewhere a number.
Symbol keep_or(const Symbol& condition, const Symbol& x, double otherwise);
/// With a new axis of extent 1, which counts from the end of the result if it is negative.
Symbol with_axis(const Symbol& x, int axis);
/// With one axis in place of all but the last two.
Symbol as_batch(const Symbol& x);
/// In the shape and dtype of one of the node's outputs.
Symbol as_output(const Expansion& e, const Symbol& x, size_t index = 0);
/// For each index of (batch, n), that row of (batch, rows, columns), or zeros for -1.
Symbol take_rows(const Symbol& x, const Symbol& indices);

/// One entry of the last axis, without that axis.
Symbol column(const Symbol& x, int64_t index);
Boxes columns(const Symbol& x, int64_t first = 0);
/// The reverse: the parts, broadcast against each other, along a new last axis.
Symbol stack_columns(const std::vector<Symbol>& parts);
inline Symbol stack_columns(const Boxes& boxes) { return stack_columns(std::vector(boxes.begin(), boxes.end())); }

Boxes to_corner(const Boxes& center);
Boxes to_center(const Boxes& corner);
Boxes reformat(const Boxes& boxes, BoxFormat from, BoxFormat to);
Boxes clip_to_unit(Boxes corner);

/// Of corner boxes; 0 where they do not intersect.
Symbol intersection_over_union(const Boxes& a, const Boxes& b);

/// What a network learns of a box: its shift in units of the anchor's size, and the logarithm of its growth. Boxes
/// and anchors are in centre format.
Boxes offsets_from(const Boxes& anchors, const Boxes& boxes);
/// The reverse.
Boxes apply_offsets(const Boxes& anchors, const Boxes& offsets);

}  // namespace symgraph::detection
