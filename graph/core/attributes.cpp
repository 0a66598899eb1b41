#include "symgraph/graph/core/attributes.hpp"

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/feeding.hpp"

namespace symgraph {
namespace {

/// `op` with what JSON means by no attributes at all.
std::unique_ptr<Operator> with_json_defaults(std::unique_ptr<Operator> op) {
  for (const Field& field : fields_of(*op)) {
    if (field.default_text) parse_field(field, *field.default_text, ShapeDialect::numpy);
  }
  return op;
}

}  // namespace

std::vector<Field> fields_of(const Operator& op) {
  Fields fields;
  const_cast<Operator&>(op).fields(fields);  // Listing the members changes none of them.
  return std::move(fields.list);
}

bool has_field(std::span<const Field> fields, std::string_view name) {
  return std::ranges::count(fields, name, &Field::name) > 0;
}

std::unique_ptr<Operator> configure(const Operator& prototype, const Attributes& attributes, ShapeDialect dialect) {
  std::unique_ptr<Operator> op = with_json_defaults(prototype.clone());
  const std::vector<Field> fields = fields_of(*op);
  for (const auto& [key, text] : attributes) {
    const auto field = std::ranges::find(fields, key, &Field::name);
    if (field == fields.end()) {
      std::vector<std::string> names;
      std::ranges::transform(fields, std::back_inserter(names), [](const Field& f) { return std::string(f.name); });
      const std::string nearest = suggest(key, names);
      fail("unknown attribute \"{}\"{}", key,
           !nearest.empty() ? nearest : "; it has " + (names.empty() ? "none" : quoted_list(names, names.size())));
    }
    try {
      parse_field(*field, text, dialect);
    } catch (const Error& error) {
      fail("attribute {}: {}", key, error.what());
    }
  }
  for (const Field& field : fields) {
    require(!field.is_required || attributes.contains(field.name), "the attribute {} is missing", field.name);
  }
  return op;
}

Attributes spell_attributes(const Operator& op, ShapeDialect dialect) {
  const std::unique_ptr<Operator> unset = with_json_defaults(op.defaults());
  const std::vector<Field> defaults = fields_of(*unset);
  const std::vector<Field> fields = fields_of(op);
  Attributes attributes;
  for (size_t i = 0; i < fields.size(); ++i) {
    std::string text = print_field(fields[i], dialect);
    if (fields[i].is_required || text != print_field(defaults[i], dialect))
      attributes.emplace(fields[i].name, std::move(text));
  }
  return attributes;
}

std::string attribute_key(const Operator& op) {
  std::string key;
  for (const Field& field : fields_of(op)) key += '\0' + print_field(field, ShapeDialect::numpy);
  return key;
}

std::vector<AttributeInfo> describe_attributes(const Operator& prototype) {
  const std::unique_ptr<Operator> unset = with_json_defaults(prototype.clone());
  std::vector<AttributeInfo> all;
  for (const Field& field : fields_of(*unset)) {
    all.push_back({std::string(field.name), describe_type(field),
                   field.is_required ? std::nullopt : std::optional(print_field(field, ShapeDialect::classic)),
                   std::string(field.doc), can_be_fed(field)});
  }
  return all;
}

}  // namespace symgraph
