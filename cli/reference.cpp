#include "cli/reference.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "cli/functions.hpp"

namespace symgraph::cli {
namespace {

constexpr std::string_view introduction = R"(# Operators

<!-- Generated from the operators' definitions by `./run docs`. Edit those, not this page. -->

These are the operators that a graph file may name; `symgraph ops NAME` prints one entry. Beside an operator stand
the C++ functions that make it, each of which also takes a node name as its last argument. Any operator, with or without
a function, can be applied by its name:

```cpp
sg::Symbol y = sg::apply_operator("_contrib_quadratic", {x}, {{"a", "1"}, {"c", "0.5"}}, "y");
```

- Inputs and outputs are listed for the default attributes. `...` means that an attribute sets their number.
- A default is what a JSON file means by leaving the attribute out.
- A tensor can supply an attribute that is marked *fed*. In C++, pass a `Symbol` in place of the number. In JSON, write
  `?` for the value or for one entry of a tuple, and append the tensor to the node's inputs.

)";

/// Keeps prose from being read as emphasis, HTML or a table's border.
std::string escaped(std::string_view text) {
  std::string result;
  bool in_code = false;
  for (const char letter : text) {
    in_code = in_code != (letter == '`');
    if (letter == '|' || (!in_code && (letter == '*' || letter == '<'))) result += '\\';
    result += letter;
  }
  return result;
}

std::string anchor_of(std::string_view heading) {
  std::string anchor;
  for (const char letter : heading) anchor += letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  return anchor;
}

std::string entry(const OperatorInfo& info, const std::vector<Function>& functions) {
  std::string text = fmt::format("\n### `{}`\n\n`{}`\n\n{}", info.name, ports_of(info), escaped(info.doc));
  if (!info.aliases.empty()) text += fmt::format(" Also called `{}`.", fmt::join(info.aliases, "`, `"));
  if (info.host_only) text += " Runs on the CPU, whatever the device.";
  text += functions.empty() ? "\n" : "\n\n";
  for (const auto& [signature, header] : functions) text += fmt::format("- `{}` in `{}`\n", signature, header);
  if (!info.attributes.empty()) text += "\n| Attribute | Type | Default | Meaning |\n|---|---|---|---|\n";
  for (const AttributeInfo& attribute : info.attributes) {
    text += fmt::format("| `{}` | {}{} | {} | {} |\n", attribute.name, attribute.type, attribute.fed ? ", *fed*" : "",
                        attribute.default_value ? fmt::format("`{}`", *attribute.default_value) : "required",
                        escaped(attribute.doc));
  }
  return text;
}

}  // namespace

std::string ports_of(const OperatorInfo& info) {
  return fmt::format("({}) -> {}", fmt::join(info.inputs, ", "), fmt::join(info.outputs, ", "));
}

std::string markdown_reference(const std::vector<OperatorInfo>& operators) {
  std::map<std::string_view, std::vector<const OperatorInfo*>> families;
  for (const OperatorInfo& info : operators) families[info.family].push_back(&info);

  std::string index = "| Family | Operators |\n|---|---|\n";
  std::string entries;
  auto functions = functions_by_operator();
  // Names that differ only in case share an anchor, so GitHub numbers the later ones.
  std::map<std::string, int> anchors;
  for (const auto& [family, members] : families) {
    std::vector<std::string> links;
    entries += fmt::format("\n## {}\n", family);
    for (const OperatorInfo* info : members) {
      std::string anchor = anchor_of(info->name);
      if (const int earlier = anchors[anchor]++; earlier > 0) anchor += fmt::format("-{}", earlier);
      links.push_back(fmt::format("[`{}`](#{})", info->name, anchor));
      entries += entry(*info, functions[info->name]);
    }
    index += fmt::format("| {} | {} |\n", family, fmt::join(links, ", "));
  }
  return std::string(introduction) + index + entries;
}

}  // namespace symgraph::cli
