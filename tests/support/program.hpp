#pragma once

#include <string>

#include "tests/support/temporary_folder.hpp"

namespace symgraph::testing {

struct ProgramResult {
  /// Above 128 if a signal ended it.
  int status = 0;
  std::string out;
  std::string err;

  /// The number that follows these words in `out`. Throws if they are not there.
  double number_after(const std::string& words) const {
    return std::stod(out.substr(out.find(words)).substr(words.size()));
  }
};

/// Runs a shell command in a folder, with the programs of this build first on PATH.
ProgramResult run_program(const TemporaryFolder& folder, const std::string& command);

}  // namespace symgraph::testing
