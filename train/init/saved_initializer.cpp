// Reads the `__init__` attribute that MXNet saves with a variable.

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/train/init/initial_values.hpp"

namespace symgraph {
namespace {

using Json = nlohmann::json;

struct Saved {
  /// In lower case.
  std::string kind;
  Json options = Json::object();
};

/// Gluon saves a bare name, and the symbolic API a list of a name and its options.
Saved parse(const std::string& text) {
  Saved saved{text};
  if (text.starts_with('[')) {
    Json list = Json::parse(text);
    require(list.size() == 2 && list[0].is_string() && list[1].is_object(),
            R"(its __init__ must look like ["normal", {{"sigma": 0.1}}])");
    saved = {list[0].get<std::string>(), std::move(list[1])};
  }
  for (char& letter : saved.kind) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return saved;
}

Xavier::Fan fan_in(const Json& options) {
  const std::string fan = options.value("factor_type", "avg");
  if (fan == "avg") return Xavier::Fan::average;
  require(fan == "in" || fan == "out", "its factor_type must be avg, in or out, not \"{}\"", fan);
  return fan == "in" ? Xavier::Fan::in : Xavier::Fan::out;
}

Xavier::Distribution distribution_in(const Json& options) {
  const std::string name = options.value("rnd_type", "uniform");
  require(name == "uniform" || name == "gaussian", "its rnd_type must be uniform or gaussian, not \"{}\"", name);
  return name == "uniform" ? Xavier::Distribution::uniform : Xavier::Distribution::gaussian;
}

/// The defaults are MXNet's.
Initializer initializer_of(const Saved& saved, uint64_t seed) {
  const auto& [kind, options] = saved;
  if (kind == "zero" || kind == "zeros") return Constant{0};
  if (kind == "one" || kind == "ones") return Constant{1};
  if (kind == "constant") return Constant{options.at("value").get<double>()};
  if (kind == "uniform") return Uniform{options.value("scale", 0.07), seed};
  if (kind == "normal") return Normal{options.value("sigma", 0.01), seed};
  if (kind == "xavier") return Xavier{distribution_in(options), fan_in(options), options.value("magnitude", 3.0), seed};
  if (kind == "msraprelu") return He{options.value("slope", 0.25), fan_in(options), seed};
  if (kind == "orthogonal") return Orthogonal{options.value("scale", 1.414), seed};
  if (kind == "bilinear") return Bilinear{};
  if (kind == "lstmbias") return LstmBias{options.value("forget_bias", 1.0)};
  fail(
      "its __init__ is the unknown \"{:.60}\"; give it a value first, or use zero, one, constant, uniform, normal, "
      "xavier, msraprelu, orthogonal, bilinear, lstmbias or fusedrnn",
      kind);
}

/// The numbers of nested lists, which stand for the last axes.
std::vector<double> listed_values(const ParameterSpec& spec, const Json& lists) {
  std::vector<double> listed;
  for (std::vector<const Json*> pending{&lists}; !pending.empty();) {
    const Json& next = *pending.back();
    pending.pop_back();
    if (!next.is_array()) {
      listed.push_back(next.get<double>());
      continue;
    }
    for (size_t i = next.size(); i-- > 0;) pending.push_back(&next[i]);
  }
  std::vector<double> values(spec.shape.elements());
  require(!listed.empty() && values.size() % listed.size() == 0, "its __init__ has {} values for the shape {}",
          listed.size(), spec.shape);
  for (size_t i = 0; i < values.size(); ++i) values[i] = listed[i % listed.size()];
  return values;
}

std::vector<double> fused_rnn_values(const ParameterSpec& spec, const Json& options, const Xavier& fallback) {
  const auto count = [&](const char* key) {
    require(options.at(key).is_number_integer(), "its {} must be an integer", key);
    return options.at(key).get<int64_t>();
  };
  const RnnLayout layout{.mode = options.at("mode").get<std::string>(),
                         .state_size = count("num_hidden"),
                         .layers = count("num_layers"),
                         .bidirectional = options.value("bidirectional", false),
                         .forget_bias = options.value("forget_bias", 1.0)};
  const bool has_own = options.contains("init") && !options.at("init").is_null();
  return packed_values(
      spec, layout, has_own ? initializer_of(parse(options.at("init").get<std::string>()), fallback.seed) : fallback);
}

}  // namespace

std::vector<double> saved_initial_values(const ParameterSpec& spec, const std::string& text, const Xavier& fallback) {
  try {
    const Saved saved = parse(text);
    if (saved.kind == "fusedrnn") return fused_rnn_values(spec, saved.options, fallback);
    if (saved.kind == "constant" && saved.options.at("value").is_array())
      return listed_values(spec, saved.options.at("value"));
    return initial_values(spec, initializer_of(saved, fallback.seed));
  } catch (const Json::exception& error) {
    fail("its __init__ is malformed: {:.200}", error.what());
  }
}

}  // namespace symgraph
