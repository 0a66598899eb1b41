#include "tests/fuzz/graph_mutations.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph::fuzz {
namespace {

using Json = nlohmann::json;

/// Larger graphs take longer, and show nothing more.
constexpr size_t most_grafted_nodes = 10;

std::string any_integer(Dice& dice) {
  if (!dice.one_in(4)) return std::to_string(static_cast<int>(dice.below(14)) - 4);
  constexpr std::array powers{4, 5, 6, 8, 20, 24, 31, 32, 40, 53, 61, 62, 63};
  const uint64_t near_power = (uint64_t{1} << dice.pick(powers)) + dice.below(3) - 1;
  return std::to_string(static_cast<int64_t>(dice.one_in(5) ? -near_power : near_power));
}

std::string any_float(Dice& dice) {
  constexpr std::array values{"0.5", "-0.5", "0.999", "1e-9", "1e-320", "1e10", "1e39", "-1e300", "inf", "-inf", "nan"};
  return dice.one_in(3) ? any_integer(dice) : dice.pick(values);
}

std::string any_of_type(std::string_view type, Dice& dice) {
  if (type.starts_with("one of ")) {
    std::vector<std::string_view> names;
    for (size_t start = 7, end = 0; start < type.size(); start = end + 2) {
      end = std::min(type.find(',', start), type.size());
      names.push_back(type.substr(start, end - start));
    }
    return std::string(dice.pick(names));
  }
  if (type.ends_with("None") && dice.one_in(5)) return "None";
  if (type.starts_with("int")) return any_integer(dice);
  if (type.starts_with("float")) return any_float(dice);
  if (type.starts_with("bool")) return dice.one_in(2) ? "True" : "False";
  if (type.starts_with("dtype")) return std::string(to_string(dice.pick(all_dtypes)));
  if (type.starts_with("string")) return mutate_bytes("NCHW");
  std::string tuple;
  for (size_t left = dice.below(dice.one_in(20) ? max_rank + 3 : 6); left > 0; --left) {
    tuple += (type.find("float") != std::string::npos ? any_float(dice) : any_integer(dice)) + ",";
  }
  return "(" + tuple + ")";
}

/// Where each run of digits starts, and how long it is.
std::vector<std::pair<size_t, size_t>> numbers_in(const std::string& text) {
  constexpr std::string_view digits = "-0123456789";
  std::vector<std::pair<size_t, size_t>> numbers;
  for (size_t start = 0, end = 0; (start = text.find_first_of(digits, end)) != std::string::npos;) {
    end = std::min(text.find_first_not_of(digits, start), text.size());
    numbers.emplace_back(start, end - start);
  }
  return numbers;
}

/// Replaces a number of an attribute. Its twins in other nodes often go with it, so that shapes still agree.
void change_number(Json& nodes, Json& node, Dice& dice) {
  require(!node["attrs"].empty(), "no attributes");
  auto& text = dice.pick(node["attrs"]).get_ref<std::string&>();
  const auto numbers = numbers_in(text);
  require(!numbers.empty(), "no numbers");
  const auto [start, length] = dice.pick(numbers);
  const std::string before = text.substr(start, length);
  const std::string after = any_integer(dice);
  text.replace(start, length, after);
  if (dice.one_in(3)) return;
  for (Json& other : nodes) {
    if (!other["attrs"].contains("__shape__")) continue;
    auto& shape = other["attrs"]["__shape__"].get_ref<std::string&>();
    auto extents = numbers_in(shape);
    for (; !extents.empty(); extents.pop_back()) {
      const auto [at, digits] = extents.back();
      if (shape.compare(at, digits, before) == 0) shape.replace(at, digits, after);
    }
  }
}

void change_attribute(Json& node, Dice& dice) {
  if (node["op"] == "null") {
    const bool shape = dice.one_in(2);
    node["attrs"][shape ? "__shape__" : "__dtype__"] = any_of_type(shape ? "shape" : "dtype", dice);
    return;
  }
  const auto op = std::ranges::find(all_operators(), node["op"].get<std::string>(), &OperatorInfo::name);
  require(op != all_operators().end() && !op->attributes.empty(), "no attributes");
  const AttributeInfo& attribute = dice.pick(op->attributes);
  node["attrs"][attribute.name] = any_value(attribute, dice);
}

void change_every_dtype(Json& nodes, Dice& dice) {
  const std::string dtype = any_of_type("dtype", dice);
  for (Json& node : nodes) {
    if (node["op"] == "null") node["attrs"]["__dtype__"] = dtype;
  }
}

Json any_entry(size_t nodes, Dice& dice) {
  return {nodes - 1 - dice.below(std::min<size_t>(nodes, 3)), dice.one_in(8) ? dice.below(3) : 0, 0};
}

void append_node(Json& graph, Dice& dice) {
  Json& nodes = graph["nodes"];
  const OperatorInfo& op = dice.pick(all_operators());
  Json node{{"op", op.name}, {"name", fmt::format("node{}", nodes.size())}, {"inputs", Json::array()}};
  for (const AttributeInfo& attribute : op.attributes) {
    if (!attribute.default_value && attribute.name != "num_args") {
      node["attrs"][attribute.name] = any_value(attribute, dice);
    }
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) node["inputs"].push_back(any_entry(nodes.size(), dice));
  if (dice.one_in(2)) graph["heads"].clear();
  graph["heads"].push_back({nodes.size(), 0, 0});
  nodes.push_back(std::move(node));
}

/// The graph itself, or a subgraph at any depth.
Json& any_graph_in(Json& graph, Dice& dice) {
  for (Json& node : graph["nodes"]) {
    if (!node.contains("subgraphs") || node["subgraphs"].empty() || dice.one_in(2)) continue;
    return any_graph_in(node["subgraphs"][dice.below(node["subgraphs"].size())], dice);
  }
  return graph;
}

void change_edge(Json& node, size_t position, Dice& dice) {
  require(position > 0 && !node["inputs"].empty(), "no edges");
  Json& inputs = node["inputs"];
  switch (dice.below(4)) {
    case 0: inputs.erase(inputs.size() - 1); break;
    case 1: inputs.push_back(any_entry(position, dice)); break;
    default: dice.pick(inputs) = any_entry(position, dice);
  }
}

/// The text after an edit. One that does not apply to this JSON throws an Error.
std::string edited(const std::string& text, const auto& edit) {
  try {
    Json json = Json::parse(text);
    edit(json);
    return json.dump();
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  }
}

}  // namespace

const std::vector<OperatorInfo>& all_operators() {
  static const std::vector<OperatorInfo> all = list_operators();
  return all;
}

std::string any_value(const AttributeInfo& attribute, Dice& dice) {
  return attribute.fed && dice.one_in(8) ? "?" : any_of_type(attribute.type, dice);
}

std::string mutate_graph(const std::string& text, Dice& dice) {
  return edited(text, [&](Json& root) {
    Json& graph = any_graph_in(root, dice);
    Json& nodes = graph["nodes"];
    require(nodes.is_array() && !nodes.empty(), "no nodes");
    const size_t position = dice.one_in(2) ? nodes.size() - 1 : dice.below(nodes.size());
    Json& node = nodes[position];
    switch (dice.below(16)) {
      case 0: append_node(graph, dice); break;
      case 1: change_edge(node, position, dice); break;
      case 2: change_every_dtype(nodes, dice); break;
      case 3:
        require(node["attrs"].is_object() && !node["attrs"].empty(), "no attributes");
        node["attrs"].erase(std::string(dice.pick(node["attrs"].get_ref<Json::object_t&>()).first));
        break;
      case 4: graph["heads"].push_back(any_entry(nodes.size(), dice)); break;
      default: dice.one_in(2) ? change_attribute(node, dice) : change_number(nodes, node, dice);
    }
  });
}

std::string mutate_json(const std::string& text, Dice& dice) {
  return edited(text, [&](Json& root) {
    const auto any_place = [&] {
      Json* place = &root;
      while (place->is_structured() && !place->empty() && !dice.one_in(6)) place = &dice.pick(*place);
      return place;
    };
    const std::array<Json, 8> strays{nullptr,       true,           0.5,          Json::parse(any_integer(dice)),
                                     Json::array(), Json::object(), *any_place(), mutate_bytes("null")};
    *any_place() = dice.pick(strays);
  });
}

std::string graft(const std::string& first, const std::string& second, Dice& dice) {
  return edited(first, [&](Json& graph) {
    Json upper = Json::parse(second);
    const size_t offset = graph["nodes"].size();
    require(offset + upper["nodes"].size() <= most_grafted_nodes, "too large");
    const Json source = graph["heads"].at(0);
    const size_t replaced = dice.one_in(3) ? dice.below(3) : 0;
    const auto renumber = [&](Json& entries) {
      for (Json& entry : entries) {
        entry = entry.at(0) == replaced ? source : Json{entry[0].get<size_t>() + offset, entry.at(1), 0};
      }
    };
    for (Json& node : upper["nodes"]) {
      renumber(node["inputs"]);
      node["name"] = fmt::format("node{}", graph["nodes"].size());
      // What the rules can work out is left to them.
      if (node["op"] == "null" && dice.one_in(2)) node.erase("attrs");
      graph["nodes"].push_back(node);
    }
    renumber(upper["heads"]);
    graph["heads"] = upper["heads"];
  });
}

}  // namespace symgraph::fuzz
