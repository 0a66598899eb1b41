#include "cli/arguments.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>

namespace symgraph::cli {
namespace {

template <class Integer>
bool parse_natural(std::string_view text, Integer& number) {
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  return !text.starts_with('-') && problem == std::errc() && end == text.data() + text.size();
}

Shape parse_shape(std::string_view spelled) {
  std::string text(spelled);
  std::erase(text, ' ');
  // Shapes are often pasted from Python.
  if ((text.starts_with('(') && text.ends_with(')')) || (text.starts_with('[') && text.ends_with(']'))) {
    text = text.substr(1, text.size() - 2);
  }
  Shape shape;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(','));
    int64_t extent = unknown_extent;
    const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0 || letter == '_'; };
    const auto is_name_part = [&](unsigned char letter) { return is_letter(letter) || std::isdigit(letter) != 0; };
    if (!word.empty() && word != "None" && is_letter(word[0]) && std::ranges::all_of(word, is_name_part)) {
      extent = named_extent(word);
    } else if (word != "?" && !parse_natural(word, extent)) {
      throw Error(
          fmt::format("\"{}\" is not an extent; write numbers, names or ? between commas, as in data=batch,?,5", word));
    }
    shape.push_back(extent);
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return shape;
}

template <class Map, class Parser>
Map parse_assignments(std::string_view option, const std::vector<std::string>& assignments, const Parser& parse) {
  Map values;
  for (const std::string& assignment : assignments) {
    try {
      const size_t equals = assignment.rfind('=');  // A name may hold one too.
      if (equals == std::string::npos || equals == 0) throw Error("write the variable's name, then = and the value");
      if (!values.emplace(assignment.substr(0, equals), parse(assignment.substr(equals + 1))).second) {
        throw Error("this name was given before");
      }
    } catch (const Error& error) {
      throw UsageError(fmt::format("{} {}: {}", option, assignment, error.what()));
    }
  }
  return values;
}

/// One spelling for each file, whether or not it exists.
std::filesystem::path resolved(const std::string& path) {
  std::error_code error;
  const std::filesystem::path found = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
  return error ? std::filesystem::path(path) : found;
}

}  // namespace

ShapeMap parse_shapes(const std::vector<std::string>& assignments) {
  return parse_assignments<ShapeMap>("--shape", assignments, parse_shape);
}

DTypeMap parse_dtypes(const std::vector<std::string>& assignments) {
  return parse_assignments<DTypeMap>("--type", assignments, parse_dtype);
}

uint64_t parse_seed(std::string_view text) {
  uint64_t seed = 0;
  if (!parse_natural(text, seed)) throw UsageError(fmt::format("--seed {}: write a number from 0 to 2^64 - 1", text));
  return seed;
}

bool has_extension(const std::string& path, const char* extension) {
  return strcasecmp(std::filesystem::path(path).extension().c_str(), extension) == 0;
}

void require_separate_files(const std::vector<std::string>& outputs, std::vector<std::string> inputs) {
  std::erase(inputs, "");
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    if (std::ranges::count(inputs, resolved(output), resolved) > 0)
      throw UsageError(fmt::format("\"{}\" is named twice, and writing it would lose the other file", output));
    inputs.push_back(output);
  }
}

}  // namespace symgraph::cli
