// Parses the forms' signatures, and keeps the attributes of a node.

#include <charconv>
#include <ranges>

#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

using Kind = Parameter::Kind;
using DTypeCode = std::pair<int64_t, DType>;

constexpr std::array dtype_codes{
    DTypeCode{1, DType::float32},  DTypeCode{2, DType::uint8},   DTypeCode{3, DType::int8},
    DTypeCode{4, DType::uint16},   DTypeCode{5, DType::int16},   DTypeCode{6, DType::int32},
    DTypeCode{7, DType::int64},    DTypeCode{9, DType::boolean}, DTypeCode{10, DType::float16},
    DTypeCode{11, DType::float64}, DTypeCode{12, DType::uint32}, DTypeCode{13, DType::uint64},
    DTypeCode{16, DType::bfloat16}};

template <class Number>
Number parse_number(std::string_view text) {
  Number number{};
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// Takes what follows a mark off the end of a word.
std::string_view take_after(std::string_view& word, char mark) {
  const size_t at = word.find(mark);
  if (at == std::string_view::npos) return {};
  return std::exchange(word, word.substr(0, at)).substr(at + 1);
}

Parameter parse_parameter(std::string_view word, bool is_input) {
  constexpr std::array<std::string_view, 8> kinds{"", "int", "ints", "real", "reals", "flag", "dtype", "text"};
  Parameter parameter{.since = parse_number<int64_t>(take_after(word, '@'))};
  parameter.default_text = take_after(word, '=');
  parameter.is_required = word.ends_with('!') || (is_input && !word.ends_with('?') && !word.ends_with('*'));
  parameter.is_variadic = word.ends_with('*');
  parameter.is_also_tensor = word.ends_with('+');
  word = word.substr(0, word.find_first_of("!?*+"));
  parameter.kind = static_cast<Kind>(std::ranges::find(kinds, take_after(word, ':')) - kinds.begin());
  parameter.name = word;
  return parameter;
}

Schema parse_schema(const Form& form) {
  Schema schema{.form = &form};
  int part = 0;
  for (const auto letters : std::views::split(form.signature, ' ')) {
    const std::string_view word(letters.begin(), letters.end());
    if (word == "|") {
      ++part;
      continue;
    }
    const Parameter parameter = parse_parameter(word, part == 0);
    if (schema.op.name.empty()) {
      schema.op = parameter;
    } else {
      (part == 0 ? schema.inputs : part == 1 ? schema.settings : schema.outputs).push_back(parameter);
      if (part > 0 || parameter.kind == Kind::tensor) continue;
      schema.settings.push_back(parameter);
      ++schema.arguments;
    }
  }
  schema.name = fmt::format("onnx.{}", schema.op.name);
  return schema;
}

template <class T>
std::vector<T> numbers_of(const Setting& value, std::string_view name) {
  if (const auto* one = std::get_if<T>(&value)) return {*one};
  if (const auto* list = std::get_if<std::vector<T>>(&value)) return *list;
  fail("the attribute {} must hold {}", name, std::is_integral_v<T> ? "integers" : "floats");
}

}  // namespace

std::optional<DType> dtype_of_code(int64_t code) {
  const auto* found = std::ranges::find(dtype_codes, code, &DTypeCode::first);
  return found != dtype_codes.end() ? std::optional(found->second) : std::nullopt;
}

int64_t code_of(DType dtype) { return std::ranges::find(dtype_codes, dtype, &DTypeCode::second)->first; }

const Parameter* Schema::setting(std::string_view setting_name) const {
  const auto found = std::ranges::find(settings, setting_name, &Parameter::name);
  return found != settings.end() ? &*found : nullptr;
}

const Parameter& Schema::input(size_t slot) const {
  require(slot < inputs.size() || (!inputs.empty() && inputs.back().is_variadic), "it takes {} inputs at most",
          inputs.size());
  return inputs[std::min(slot, inputs.size() - 1)];
}

const std::map<std::string_view, Schema>& all_schemas() {
  static const std::map<std::string_view, Schema> schemas = [] {
    std::map<std::string_view, Schema> all;
    for (const auto family :
         {activation_forms, arithmetic_forms, attention_forms, control_forms, indexing_forms, linear_forms,
          normalization_forms, quantized_forms, recurrent_forms, reduction_forms, region_forms, sampling_forms,
          search_forms, shape_forms, signal_forms, source_forms, window_forms}) {
      for (const Form& form : family()) {
        Schema schema = parse_schema(form);
        all.emplace(std::string_view(schema.op.name), std::move(schema));
      }
    }
    return all;
  }();
  return schemas;
}

const Schema* find_schema(std::string_view op) {
  const auto found = all_schemas().find(op);
  return found != all_schemas().end() ? &found->second : nullptr;
}

Application::Application(const Schema& schema) : schema_(&schema) {
  for (const Parameter& setting : schema.settings) {
    const std::string_view text = setting.default_text;
    const bool is_list =
        values_.size() < schema.arguments || setting.kind == Kind::integers || setting.kind == Kind::reals;
    if (setting.kind == Kind::text) {
      values_.emplace_back(std::string(text));
    } else if (setting.kind == Kind::real || setting.kind == Kind::reals) {
      // ONNX's float attributes are float32.
      const std::optional<double> number = text.empty() ? std::nullopt : std::optional(parse_number<float>(text));
      values_.push_back(is_list ? Value(FedList<double>()) : Value(number));
    } else {
      const std::optional<int64_t> number = text.empty() ? std::nullopt : std::optional(parse_number<int64_t>(text));
      values_.push_back(is_list ? Value(FedList<int64_t>()) : Value(number));
    }
  }
}

size_t Application::index_of(std::string_view name) const {
  const Parameter* setting = schema_->setting(name);
  require(setting != nullptr, "it has no attribute {}", name);
  return setting - schema_->settings.data();
}

Application& Application::set(std::string_view name, const Setting& value) {
  const auto one = [&]<class T>(const std::vector<T>& all) {
    require(all.size() == 1, "the attribute {} must be one number", name);
    return all[0];
  };
  Value& stored = values_[index_of(name)];
  if (auto* integer = std::get_if<std::optional<int64_t>>(&stored)) *integer = one(numbers_of<int64_t>(value, name));
  if (auto* number = std::get_if<std::optional<double>>(&stored)) *number = one(numbers_of<double>(value, name));
  if (auto* list = std::get_if<FedList<int64_t>>(&stored)) *list = numbers_of<int64_t>(value, name);
  if (auto* list = std::get_if<FedList<double>>(&stored)) *list = numbers_of<double>(value, name);
  if (auto* text = std::get_if<std::string>(&stored)) {
    require(std::holds_alternative<std::string>(value), "the attribute {} must be text", name);
    *text = std::get<std::string>(value);
  }
  return *this;
}

std::optional<Setting> Application::get(std::string_view name) const {
  const Value& stored = values_[index_of(name)];
  if (const auto* integer = std::get_if<std::optional<int64_t>>(&stored); integer && *integer) return **integer;
  if (const auto* number = std::get_if<std::optional<double>>(&stored); number && *number) return **number;
  if (const auto* text = std::get_if<std::string>(&stored); text && !text->empty()) return *text;
  if (const auto* list = std::get_if<FedList<int64_t>>(&stored); list && !list->entries.empty()) return list->values();
  if (const auto* list = std::get_if<FedList<double>>(&stored); list && !list->entries.empty()) return list->values();
  return std::nullopt;
}

std::optional<size_t> Application::feed_of(std::string_view name) const {
  const auto is_fed = [](const Value& value) {
    const auto* integers = std::get_if<FedList<int64_t>>(&value);
    const auto* reals = std::get_if<FedList<double>>(&value);
    return (integers != nullptr && integers->fed) || (reals != nullptr && reals->fed);
  };
  const size_t index = index_of(name);
  if (!is_fed(values_[index])) return std::nullopt;
  return std::ranges::count_if(std::span(values_).first(index), is_fed);
}

void Application::set_argument(const Parameter& argument, const Symbol& source) {
  const std::optional<Contents> known = constant_contents(source.node());
  Value& stored = values_[index_of(argument.name)];
  if (auto* reals = std::get_if<FedList<double>>(&stored)) {
    *reals = known ? FedList<double>(to_tensor(*known, DType::float64).to_vector<double>()) : FedList<double>(source);
  } else if (known) {
    stored = FedList<int64_t>(to_tensor(*known, DType::float64).to_vector<int64_t>());
  } else {
    stored = FedList<int64_t>(source);
  }
}

Symbol Application::apply(const Symbols& inputs, size_t outputs, const Name& name,
                          std::vector<Subgraph> subgraphs) const {
  Application op = *this;
  op.outputs_ = static_cast<int64_t>(outputs);
  op.slots_.clear();
  Symbols tensors;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (!inputs[slot].defined()) continue;
    const Parameter& input = schema_->input(slot);
    if (input.kind != Kind::tensor) op.set_argument(input, inputs[slot]);
    if (!input.is_tensor()) continue;
    op.slots_.push_back(static_cast<int64_t>(slot));
    tensors.push_back(inputs[slot]);
  }
  return make_holder(as_operator(std::move(op)), std::move(subgraphs), std::move(tensors), name);
}

void Application::list_fields(Fields& f) {
  f("inputs", slots_, "The place of each input among ONNX's.").between(0, Fields::most_ports - 1);
  f("outputs", outputs_, "The number of outputs.").between(1, Fields::most_ports);
  for (size_t i = 0; i < values_.size(); ++i)
    std::visit([&](auto& member) { f(schema_->settings[i].name, member, "As in ONNX."); }, values_[i]);
}

Symbol apply_form(std::string_view op, const Symbols& inputs, SettingList settings, const Name& name) {
  Application application(all_schemas().at(op));
  for (const auto& [key, value] : settings) application.set(key, value);
  return application.apply(inputs, 1, name);
}

}  // namespace symgraph::onnx
