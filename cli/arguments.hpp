#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <symgraph/symgraph.hpp>
#include <vector>

namespace symgraph::cli {

/// A command line that is wrong whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Each is `NAME=2,?,5`; nothing after the `=` is a scalar.
ShapeMap parse_shapes(const std::vector<std::string>& assignments);

/// Each is `NAME=float32`.
DTypeMap parse_dtypes(const std::vector<std::string>& assignments);

/// A decimal number with no sign.
uint64_t parse_seed(std::string_view text);

/// Refuses an output that is also one of the inputs, or another output. Empty names are options that were left out.
void require_separate_files(const std::vector<std::string>& outputs, std::vector<std::string> inputs);

/// In any case of letters.
bool has_extension(const std::string& path, const char* extension);

}  // namespace symgraph::cli
