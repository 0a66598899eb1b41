#pragma once

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "symgraph/graph/fed.hpp"

namespace SYMGRAPH_API symgraph {

/// One attribute of an operator, and the member that holds it.
struct Field {
  /// An enumeration, with the name of each value in order.
  struct Choice {
    uint8_t* value;
    std::vector<std::string_view> names;
  };
  /// A `std::optional<Shape>` is a shape that may have unknown parts, which JSON spells in MXNet's way.
  using Member =
      std::variant<bool*, int64_t*, double*, std::string*, DType*, std::optional<bool>*, std::optional<int64_t>*,
                   std::optional<double>*, std::optional<DType>*, std::optional<Shape>*, std::vector<int64_t>*,
                   std::vector<double>*, std::vector<std::optional<int64_t>>*, Fed<int64_t>*, Fed<double>*,
                   std::optional<Fed<int64_t>>*, std::optional<Fed<double>>*, FedList<int64_t>*, FedList<double>*,
                   Choice>;

  Field& required() {
    is_required = true;
    return *this;
  }
  /// Bounds a number, or each number of a list.
  Field& at_least(double bound) { return between(bound, high); }
  Field& between(double lowest, double highest) {
    low = lowest;
    high = highest;
    return *this;
  }
  /// What JSON means by leaving the attribute out, where MXNet's default is not the member's.
  Field& json_default(std::string_view text) {
    default_text = text;
    return *this;
  }

  std::string_view name{};
  Member member{};
  std::string_view doc{};
  bool is_required = false;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  std::optional<std::string_view> default_text{};
};

/// What an operator lists its attributes to. JSON, validation and the docs all come from that list.
class Fields {
 public:
  /// The most inputs or outputs that an attribute may ask for.
  static constexpr double most_ports = 1 << 20;

  template <class T>
  Field& operator()(std::string_view name, T& member, std::string_view doc) {
    return list.emplace_back(Field{name, &member, doc});
  }

  Field& operator()(std::string_view name, Shape& member, std::string_view doc) {
    return (*this)(name, static_cast<std::vector<int64_t>&>(member), doc);
  }

  template <class Enum>
  Field& operator()(std::string_view name, Enum& member, std::vector<std::string_view> names, std::string_view doc) {
    static_assert(std::is_same_v<std::underlying_type_t<Enum>, uint8_t>);
    return list.emplace_back(Field{name, Field::Choice{reinterpret_cast<uint8_t*>(&member), std::move(names)}, doc});
  }

  /// The number of inputs of an operator that takes any number. A reader fills it in if a file leaves it out.
  Field& input_count(int64_t& member) {
    return (*this)("num_args", member, "The number of inputs.").required().between(1, most_ports);
  }

  std::vector<Field> list;
};

}  // namespace SYMGRAPH_API symgraph
