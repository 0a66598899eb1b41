#include "symgraph/graph/core/feeding.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/attributes.hpp"
#include "symgraph/graph/core/node.hpp"

namespace symgraph {
namespace {

template <class T, class Visit>
void visit_feeds(Fed<T>* number, const Visit& visit) {
  if (number->fed) visit(*number);
}

template <class T, class Visit>
void visit_feeds(std::optional<Fed<T>>* number, const Visit& visit) {
  if (*number) visit_feeds(&**number, visit);
}

template <class T, class Visit>
void visit_feeds(FedList<T>* list, const Visit& visit) {
  if (list->fed) {
    visit(*list);
    return;
  }
  for (Fed<T>& entry : list->entries) visit_feeds(&entry, visit);
}

template <class Member>
concept Feedable = requires(Member member) { visit_feeds(member, [](auto&) {}); };

template <class Visit>
void visit_feeds(const Field& field, const Visit& visit) {
  std::visit(
      [&]<class Member>(const Member& member) {
        if constexpr (Feedable<Member>) visit_feeds(member, visit);
      },
      field.member);
}

template <class T>
T as_number(double value, std::string_view attribute) {
  if constexpr (std::is_integral_v<T>) {
    require(value == std::trunc(value) && std::abs(value) <= 0x1p63, "{} needs an integer, but was fed {}", attribute,
            value);
    if (value == 0x1p63) return INT64_MAX;  // It was rounded on the way.
  }
  return static_cast<T>(value);
}

template <class T>
void supply(Fed<T>& number, const std::vector<double>& values, std::string_view attribute) {
  require(!values.empty(), "{} was fed an empty tensor", attribute);
  require(std::ranges::adjacent_find(values, std::not_equal_to()) == values.end(),
          "{} is one number, but was fed a tensor whose elements differ", attribute);
  number = as_number<T>(values[0], attribute);
}

template <class T>
void supply(FedList<T>& list, const std::vector<double>& values, std::string_view attribute) {
  list = FedList<T>();
  for (const double value : values) list.entries.emplace_back(as_number<T>(value, attribute));
}

}  // namespace

bool can_be_fed(const Field& field) {
  return std::visit([]<class Member>(const Member&) { return Feedable<Member>; }, field.member);
}

std::vector<Feed> take_feeds(const std::vector<Field>& fields) {
  std::vector<Feed> feeds;
  for (const Field& field : fields) {
    visit_feeds(field, [&](auto& fed) { feeds.push_back({field.name, std::exchange(fed.source, Symbol())}); });
  }
  return feeds;
}

std::unique_ptr<Operator> supply_feeds(const Operator& op, std::span<const std::vector<double>> values) {
  std::unique_ptr<Operator> supplied = op.clone();
  auto next = values.begin();
  for (const Field& field : fields_of(*supplied)) {
    visit_feeds(field, [&](auto& fed) { supply(fed, *next++, field.name); });
  }
  return supplied;
}

Symbol with_supplied_feeds(const Node& node, std::unique_ptr<Operator> supplied) {
  auto copy = std::make_shared<Node>(node);
  copy->inputs.resize(node.inputs.size() - node.signature->feeds);
  const DefinitionScope scope(node);
  return make_node(std::move(copy), std::move(supplied), MissingInputs::refuse);
}

}  // namespace symgraph
