#pragma once

#include <cstddef>
#include <cstdint>

namespace symgraph {

/// Weights shrink to half at best, and data sets to a tenth. Only files of little but zeros get near this.
inline constexpr uint64_t highest_inflation = 100;

/// What is left of the limits on one file of arrays. Readers ask before they allocate.
class Allowance {
 public:
  explicit Allowance(size_t file_bytes) : most_bytes_(bytes_for_any_file + highest_inflation * file_bytes) {}

  /// For memory that the file only describes: a deflated member, or the dense form of a sparse array.
  void inflate(uint64_t bytes);

  static void check_array_count(uint64_t count);

 private:
  static constexpr uint64_t bytes_for_any_file = uint64_t{4} << 30;

  uint64_t most_bytes_;
  uint64_t inflated_ = 0;
};

}  // namespace symgraph
