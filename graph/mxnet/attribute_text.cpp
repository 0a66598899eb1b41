#include "symgraph/graph/mxnet/attribute_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(space)));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

void check_length(size_t entries) {
  constexpr size_t longest = 1 << 18;
  require(entries <= longest, "a tuple has more than {} entries, which is the limit", longest);
}

/// The entries of `(1, 2)`, `[1, 2]`, `(1,)` or a bare `1`.
std::vector<std::string_view> split_tuple(std::string_view text) {
  if ((text.starts_with('(') && text.ends_with(')')) || (text.starts_with('[') && text.ends_with(']'))) {
    text = trim(text.substr(1, text.size() - 2));
  }
  std::vector<std::string_view> entries;
  while (!text.empty()) {
    const size_t comma = std::min(text.find(','), text.size());
    entries.push_back(trim(text.substr(0, comma)));
    check_length(entries.size());
    text = trim(text.substr(std::min(comma + 1, text.size())));
  }
  return entries;
}

/// Reads, writes, names and lists the numbers of one type of member.
template <class T>
struct Codec;

template <class T>
  requires std::is_same_v<T, int64_t> || std::is_same_v<T, double>
struct Codec<T> {
  static constexpr bool is_integer = std::is_integral_v<T>;
  static std::string type() { return is_integer ? "int" : "float"; }
  static std::string print(T value) { return fmt::format("{}", value); }
  static void numbers(T value, std::vector<double>& all) { all.push_back(static_cast<double>(value)); }
  static T parse(std::string_view text) {
    std::string_view digits = text.starts_with('+') ? text.substr(1) : text;
    if (digits.ends_with('L')) digits.remove_suffix(1);  // Python 2 wrote long integers so.
    T value{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    require(error == std::errc() && end == digits.data() + digits.size(), "\"{}\" is not {}", text,
            is_integer ? "an integer" : "a number");
    return value;
  }
};

struct NoNumbers {
  template <class T>
  static void numbers(const T& /*value*/, std::vector<double>& /*all*/) {}
};

template <>
struct Codec<bool> : NoNumbers {
  static std::string type() { return "bool"; }
  static std::string print(bool value) { return value ? "True" : "False"; }
  static bool parse(std::string_view text) {
    if (text == "True" || text == "true" || text == "TRUE" || text == "1") return true;
    require(text == "False" || text == "false" || text == "FALSE" || text == "0", "\"{}\" is not True or False", text);
    return false;
  }
};

template <>
struct Codec<std::string> : NoNumbers {
  static std::string type() { return "string"; }
  static std::string print(const std::string& value) { return value; }
  static std::string parse(std::string_view text) { return std::string(text); }
};

template <>
struct Codec<DType> : NoNumbers {
  static std::string type() { return "dtype"; }
  static std::string print(DType value) { return std::string(to_string(value)); }
  static DType parse(std::string_view text) { return parse_dtype(text); }
};

template <class T>
struct Codec<std::optional<T>> {
  static std::string type() { return Codec<T>::type() + " or None"; }
  static std::string print(const std::optional<T>& value) { return value ? Codec<T>::print(*value) : "None"; }
  static void numbers(const std::optional<T>& value, std::vector<double>& all) {
    if (value) Codec<T>::numbers(*value, all);
  }
  static std::optional<T> parse(std::string_view text) {
    return text == "None" ? std::nullopt : std::optional<T>(Codec<T>::parse(text));
  }
};

template <class T>
struct Codec<std::vector<T>> {
  static std::string type() { return "tuple of " + Codec<T>::type(); }
  static std::string print(const std::vector<T>& values) {
    check_length(values.size());  // What is saved must load.
    std::string text;
    for (const T& value : values) text += (text.empty() ? "" : ", ") + Codec<T>::print(value);
    return "(" + text + (values.size() == 1 ? ",)" : ")");
  }
  static void numbers(const std::vector<T>& values, std::vector<double>& all) {
    for (const T& value : values) Codec<T>::numbers(value, all);
  }
  static std::vector<T> parse(std::string_view text) {
    std::vector<T> values;
    for (const std::string_view entry : split_tuple(text)) values.push_back(Codec<T>::parse(entry));
    return values;
  }
};

template <class T>
struct Codec<Fed<T>> {
  static std::string type() { return Codec<T>::type(); }
  static std::string print(const Fed<T>& value) { return value.fed ? "?" : Codec<T>::print(value.value); }
  static void numbers(const Fed<T>& value, std::vector<double>& all) {
    if (!value.fed) Codec<T>::numbers(value.value, all);
  }
  static Fed<T> parse(std::string_view text) { return text == "?" ? Fed<T>(Symbol()) : Fed<T>(Codec<T>::parse(text)); }
};

template <class T>
struct Codec<FedList<T>> {
  using Entries = Codec<std::vector<Fed<T>>>;
  static std::string type() { return Entries::type(); }
  static std::string print(const FedList<T>& list) { return list.fed ? "?" : Entries::print(list.entries); }
  static void numbers(const FedList<T>& list, std::vector<double>& all) { Entries::numbers(list.entries, all); }
  static FedList<T> parse(std::string_view text) {
    FedList<T> list;
    list.fed = text == "?";
    if (!list.fed) list.entries = Entries::parse(text);
    return list;
  }
};

template <class T>
constexpr bool is_optional = false;
template <class T>
constexpr bool is_optional<std::optional<T>> = true;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

std::optional<Shape> parse_shape(std::string_view text, ShapeDialect dialect) {
  if (text == "None") return std::nullopt;
  Shape shape = Codec<std::vector<int64_t>>::parse(text);
  require(shape.rank() <= max_rank, "a shape has at most {} axes, not {}", max_rank, shape.rank());
  for (int64_t& extent : shape) {
    require(extent >= -1, "{} is not an extent", extent);
    if (extent == 0 && dialect == ShapeDialect::classic) extent = unknown_extent;
  }
  return shape.empty() && dialect == ShapeDialect::classic ? std::nullopt : std::optional(shape);
}

std::string print_shape(const std::optional<Shape>& shape, ShapeDialect dialect) {
  if (!shape) return dialect == ShapeDialect::classic ? "()" : "None";
  Shape spelled = *shape;
  if (dialect == ShapeDialect::classic) std::ranges::replace(spelled, unknown_extent, 0);
  return Codec<std::vector<int64_t>>::print(spelled);
}

}  // namespace

void parse_field(const Field& field, std::string_view text, ShapeDialect dialect) {
  text = trim(text);
  // An optional number or shape that is required, as slice_axis's end is, must be spelled out even when it is None.
  const bool takes_none = !field.is_required || std::holds_alternative<std::optional<int64_t>*>(field.member) ||
                          std::holds_alternative<std::optional<double>*>(field.member) ||
                          std::holds_alternative<std::optional<Shape>*>(field.member);
  require(text != "None" || takes_none, "it needs a value, not None");
  std::visit(Overloaded{[&](const Field::Choice& choice) {
                          const auto found = std::ranges::find(choice.names, text);
                          if (found != choice.names.end()) {
                            *choice.value = static_cast<uint8_t>(found - choice.names.begin());
                          } else if (text != "None") {
                            fail("\"{}\" is not {}", text, describe_type(field));
                          }
                        },
                        [&](std::optional<Shape>* shape) { *shape = parse_shape(text, dialect); },
                        [&]<class T>(T* member) {
                          if (text != "None" || is_optional<T>) *member = Codec<T>::parse(text);
                        }},
             field.member);
}

std::string print_field(const Field& field, ShapeDialect dialect) {
  return std::visit(Overloaded{[](const Field::Choice& choice) { return std::string(choice.names.at(*choice.value)); },
                               [&](std::optional<Shape>* shape) { return print_shape(*shape, dialect); },
                               []<class T>(T* member) { return Codec<T>::print(*member); }},
                    field.member);
}

std::string describe_type(const Field& field) {
  return std::visit(
      Overloaded{[](const Field::Choice& choice) { return fmt::format("one of {}", fmt::join(choice.names, ", ")); },
                 [](std::optional<Shape>*) { return std::string("shape"); },
                 []<class T>(T*) { return Codec<T>::type(); }},
      field.member);
}

void check_bounds(const Field& field) {
  if (std::isinf(field.low) && std::isinf(field.high)) return;
  std::vector<double> numbers;
  std::visit(Overloaded{[](const Field::Choice&) {}, [](std::optional<Shape>*) {},
                        [&]<class T>(T* member) { Codec<T>::numbers(*member, numbers); }},
             field.member);
  for (const double number : numbers) {
    require(number >= field.low, "{} must be at least {}, not {}", field.name, field.low, number);
    require(number <= field.high, "{} must be at most {}, not {}", field.name, field.high, number);
  }
}

bool needs_numpy_dialect(const std::optional<Shape>& shape) {
  return shape && (shape->empty() || std::ranges::count(*shape, 0) > 0);
}

}  // namespace symgraph
