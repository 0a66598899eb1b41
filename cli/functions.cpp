#include "cli/functions.hpp"

#include <algorithm>
#include <cctype>
#include <sstream>

namespace symgraph::cli {
namespace {

struct Header {
  const char* path;
  const char* text;
};
const std::vector<Header> headers{
#include "operator_headers.text"
};

std::string simplified(std::string_view name) {
  for (const std::string_view prefix : {"_contrib_", "_linalg_", "_image_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  std::string letters;
  for (const unsigned char letter : name) {
    if (letter != '_') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

/// An exact name counts first, then one that is spelled differently, then an alias.
std::vector<std::string> operators_called(const std::string& function, const std::vector<OperatorInfo>& operators) {
  const auto is_alike = [wanted = simplified(function)](const std::string& name) { return simplified(name) == wanted; };
  const auto has_alias = [&](const OperatorInfo& info) { return std::ranges::any_of(info.aliases, is_alike); };
  auto found = std::ranges::find(operators, function, &OperatorInfo::name);
  if (found == operators.end()) found = std::ranges::find_if(operators, is_alike, &OperatorInfo::name);
  if (found == operators.end()) found = std::ranges::find_if(operators, has_alias);
  if (found == operators.end()) return {};
  return {found->name};
}

}  // namespace

std::map<std::string, std::vector<Function>> functions_by_operator() {
  constexpr std::string_view tag = "/// In JSON: ";
  constexpr std::string_view result = "Symbol ";
  const std::vector<OperatorInfo> operators = list_operators();
  std::map<std::string, std::vector<Function>> functions;
  for (const auto& [path, text] : headers) {
    std::istringstream lines(text);
    std::vector<std::string> tagged;
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(tag)) {
        std::istringstream names(line.substr(tag.size()));
        for (std::string name; names >> name;) tagged.push_back(name.substr(0, name.size() - 1));
      }
      if (!line.starts_with(result)) continue;
      for (std::string more; line.find(';') == std::string::npos && std::getline(lines >> std::ws, more);)
        line += ' ' + more;
      const std::string name = line.substr(result.size(), line.find('(') - result.size());
      const size_t end = std::min(line.find(", Name name"), line.rfind(')'));
      const Function function{"sg::" + line.substr(result.size(), end - result.size()) + ')', path};
      for (const std::string& op : tagged.empty() ? operators_called(name, operators) : tagged)
        functions[op].push_back(function);
      tagged.clear();
    }
  }
  return functions;
}

}  // namespace symgraph::cli
