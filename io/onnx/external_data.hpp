#pragma once

#include <map>
#include <optional>
#include <string>

#include "symgraph/io/files/allowance.hpp"
#include "symgraph/io/files/file.hpp"

namespace symgraph::onnx {

/// The files that hold a model's larger tensors. Each must be a plain file within the model's folder.
class ExternalData {
 public:
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  /// `entries` has the `location`, and perhaps an `offset` and a `length`.
  std::string_view bytes(const std::map<std::string_view, std::string_view>& entries, size_t wanted);

 private:
  struct OpenFile {
    explicit OpenFile(const std::string& path) : contents(path), allowance(contents.bytes().size()) {}

    FileContents contents;
    /// Many tensors may name the same bytes.
    Allowance allowance;
  };

  std::string resolve(std::string_view location) const;

  std::string model_path_;
  std::map<std::string, OpenFile> files_;
};

}  // namespace symgraph::onnx
