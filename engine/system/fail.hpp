#pragma once

#include <fmt/format.h>

#include <span>
#include <string>
#include <string_view>

#include "symgraph/engine/device.hpp"
#include "symgraph/engine/error.hpp"
#include "symgraph/engine/shape.hpp"

namespace symgraph {

[[noreturn]] void throw_error(fmt::string_view message, fmt::format_args values);

template <class... Values>
[[noreturn]] void fail(fmt::format_string<const Values&...> message, const Values&... values) {
  throw_error(message.get(), fmt::make_format_args(values...));
}

template <class... Values>
void require(bool condition, fmt::format_string<const Values&...> message, const Values&... values) {
  if (!condition) throw_error(message.get(), fmt::make_format_args(values...));
}

/// `; did you mean "x"?` for the candidate nearest to `word`, or nothing if none is near.
std::string suggest(std::string_view word, std::span<const std::string> candidates);

/// `"a", "b" and 3 more`.
std::string quoted_list(std::span<const std::string> names, size_t limit = 8);

inline std::string_view format_as(DType dtype) { return to_string(dtype); }
inline std::string format_as(const TensorType& type) { return to_string(type); }
inline std::string format_as(Device device) { return to_string(device); }

/// Tells the user, on stderr, of input that was left out.
void warn(std::string_view message);

}  // namespace symgraph

// A Shape is also a range, which `format_as` would be ambiguous with.
template <>
struct fmt::formatter<symgraph::Shape> : formatter<string_view> {
  auto format(const symgraph::Shape& shape, format_context& context) const {
    return formatter<string_view>::format(symgraph::to_string(shape), context);
  }
};
