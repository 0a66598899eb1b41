#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.hpp"
#include "cli/functions.hpp"
#include "cli/json.hpp"
#include "cli/reference.hpp"
#include "cli/text.hpp"

namespace symgraph::cli {
namespace {

void print_list(const std::vector<OperatorInfo>& operators) {
  Table table({{"Operator"}, {"Family"}, {"Gradient"}, {"Does"}});
  for (const OperatorInfo& info : operators) {
    table.add({info.name, info.family, info.differentiable ? "yes" : "no", info.doc});
  }
  print(table.text());
}

void print_details(const OperatorInfo& info) {
  print(fmt::format("{}: {}\n\n", info.name, info.doc));
  if (!info.aliases.empty()) print(fmt::format("Aliases: {}\n", fmt::join(info.aliases, ", ")));
  print(fmt::format("Signature: {}\n", ports_of(info)));
  auto functions = functions_by_operator();
  for (const auto& [signature, header] : functions[info.name]) print(fmt::format("C++: {} in {}\n", signature, header));
  print(fmt::format("Gradient: {}\n", info.differentiable ? "yes" : "no"));
  if (info.attributes.empty()) return;

  Table table({{"Attribute"}, {"Type"}, {"Default"}, {"Meaning"}});
  for (const AttributeInfo& attribute : info.attributes) {
    table.add({attribute.name, attribute.type + (attribute.fed ? ", or a tensor" : ""),
               attribute.default_value.value_or("(required)"), attribute.doc});
  }
  print('\n' + table.text());
}

}  // namespace

void OpsCommand::operator()() const {
  const std::vector<OperatorInfo> operators = name.empty() ? list_operators() : std::vector{describe_operator(name)};
  if (json) {
    print_json(operators);
  } else if (markdown) {
    print(markdown_reference(operators));
  } else if (name.empty()) {
    print_list(operators);
  } else {
    print_details(operators[0]);
  }
}

}  // namespace symgraph::cli
