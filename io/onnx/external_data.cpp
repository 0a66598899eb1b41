#include "symgraph/io/onnx/external_data.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "symgraph/io/files/bytes.hpp"

namespace symgraph::onnx {

std::string ExternalData::resolve(std::string_view location) const {
  namespace fs = std::filesystem;
  require(!model_path_.empty(), "its data is in the file \"{}\", so the model must be read from a file too", location);
  const fs::path relative = fs::path(location).lexically_normal();
  require(!relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
              location.find('\0') == std::string_view::npos,
          "its data, \"{}\", must lie in the model's folder", location);
  std::error_code error;
  const fs::path folder = fs::absolute(model_path_, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  require(!error, "cannot find its data, \"{}\", which must lie beside the model: {}", location, error.message());
  const auto is_within = [&](const fs::path& top) {
    return !top.empty() && std::ranges::mismatch(top, file).in1 == top.end();
  };
  // In a download cache, the model and its data are both links into another folder.
  require(is_within(fs::canonical(folder, error)) || is_within(fs::canonical(model_path_, error).parent_path()),
          "its data, \"{}\", is a link that leads out of the model's folder", location);
  require(fs::is_regular_file(file, error), "its data, \"{}\", is not a plain file", location);
  return file;
}

std::string_view ExternalData::bytes(const std::map<std::string_view, std::string_view>& entries, size_t wanted) {
  const auto number = [&](std::string_view key, uint64_t value) {
    if (!entries.contains(key)) return value;
    const std::string_view text = entries.at(key);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    require(error == std::errc() && end == text.data() + text.size(), "the {} of its data cannot be \"{}\"", key, text);
    return value;
  };
  require(entries.contains("location"), "its data is external, but has no location");
  require(number("length", wanted) == wanted, "its data must have {} bytes, not {}", wanted, number("length", wanted));
  const std::string path = resolve(entries.at("location"));
  OpenFile& file = files_.try_emplace(path, path).first->second;
  return within("in", entries.at("location"), [&] {
    ByteReader reader(file.contents.bytes());
    reader.take(number("offset", 0));
    const std::string_view data = reader.take(wanted);
    file.allowance.inflate(wanted);
    return data;
  });
}

}  // namespace symgraph::onnx
