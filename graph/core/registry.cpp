#include "symgraph/graph/core/registry.hpp"

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/attributes.hpp"
#include "symgraph/graph/core/node.hpp"
#include "symgraph/graph/infer/solver.hpp"

namespace symgraph {
namespace {

/// The operator's signature, with `number` standing in for required integers and in empty tuples.
Signature signature_with(const Operator& prototype, int number) {
  Node node;
  node.kind = Node::Kind::operation;
  node.op = prototype.clone();
  for (const Field& field : fields_of(*node.op)) {
    constexpr ShapeDialect dialect = ShapeDialect::numpy;
    if (field.is_required && describe_type(field) == "int") parse_field(field, std::to_string(number), dialect);
    if (print_field(field, dialect) == "()") parse_field(field, fmt::format("({0}, {0})", number), dialect);
  }
  Solver solver;
  const Solver::Site& site = solver.enter(node, {});
  try {
    node.op->relate(Rule(solver));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it may refuse the stand-ins once it has named its ports.
  }
  return site.signature;
}

/// Turns on, one after another, each switch and choice that brings more inputs.
size_t most_inputs_of(const Operator& prototype, size_t by_default) {
  const std::unique_ptr<Operator> op = prototype.clone();
  size_t most = by_default;
  for (const Field& field : fields_of(*op)) {
    const auto* choice = std::get_if<Field::Choice>(&field.member);
    if (choice == nullptr && !describe_type(field).starts_with("bool")) continue;
    std::string best = print_field(field, ShapeDialect::numpy);
    for (const std::string_view value :
         choice != nullptr ? choice->names : std::vector<std::string_view>{"False", "True"}) {
      if (value == "None") continue;
      parse_field(field, value, ShapeDialect::numpy);
      if (const size_t count = signature_with(*op, 2).inputs.size(); count > most) {
        most = count;
        best = value;
      }
    }
    parse_field(field, best, ShapeDialect::numpy);
  }
  return most;
}

std::string saved_initializer(const InitialValue& start) {
  const auto* value = std::get_if<double>(&start.rule);
  if (value == nullptr) return R"(["bilinear", {}])";
  if (*value == 0 || *value == 1) return *value == 0 ? R"(["zero", {}])" : R"(["one", {}])";
  return fmt::format(R"(["constant", {{"value": {}}}])", *value);
}

void describe_ports(const Operator& prototype, OperatorInfo& info) {
  const Signature two = signature_with(prototype, 2);
  const Signature three = signature_with(prototype, 3);
  std::ranges::transform(two.inputs, std::back_inserter(info.inputs), &Port::name);
  std::ranges::copy_n(two.outputs.begin(), static_cast<int>(two.visible_outputs), std::back_inserter(info.outputs));
  info.most_inputs = most_inputs_of(prototype, two.inputs.size());
  if (three.inputs.size() > two.inputs.size()) info.inputs.emplace_back("...");
  if (three.visible_outputs > two.visible_outputs) info.outputs.emplace_back("...");
}

}  // namespace

void Registry::add_prototype(std::unique_ptr<Operator> prototype, std::vector<std::string> aliases) {
  std::vector<std::string> all = aliases;
  all.emplace_back(prototype->name());
  for (const std::string& name : all) require(!by_name_.contains(name), "there is already an operator \"{}\"", name);
  for (const std::string& name : all) by_name_.emplace(name, entries_.size());
  entries_.push_back({std::move(prototype), std::move(aliases), family_});
}

const Operator* Registry::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? entries_[found->second].prototype.get() : nullptr;
}

std::vector<std::string> Registry::names() const {
  std::vector<std::string> all;
  all.reserve(by_name_.size());
  for (const auto& [name, entry] : by_name_) all.push_back(name);
  return all;
}

OperatorInfo Registry::describe(std::string_view name) const {
  const auto& [op, aliases, family] = entries_[by_name_.find(name)->second];
  const Operator::Abilities can = op->abilities();
  const Traits traits = traits_of(*op);
  OperatorInfo info{.name = std::string(op->name()),
                    .aliases = aliases,
                    .family = family,
                    .doc = std::string(op->doc()),
                    .attributes = describe_attributes(*op),
                    .differentiable = can.gradient || can.expansion,
                    .host_only = can.host_only,
                    .random = traits.is_random};
  for (const auto& [input, start] : traits.initial_values) {
    if (start.is_saved) info.initializers.emplace(input, saved_initializer(start));
  }
  describe_ports(*op, info);
  return info;
}

std::vector<OperatorInfo> Registry::describe() const {
  std::vector<OperatorInfo> all;
  for (const Entry& entry : entries_) {
    if (!entry.family.empty()) all.push_back(describe(entry.prototype->name()));
  }
  std::ranges::sort(all, {}, &OperatorInfo::name);
  return all;
}

}  // namespace symgraph
