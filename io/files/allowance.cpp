#include "symgraph/io/files/allowance.hpp"

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {

void Allowance::inflate(uint64_t bytes) {
  require(bytes <= most_bytes_ - inflated_,
          "{} more bytes would unpack it past the limit of {}, which is {} GiB and {} times the file's size", bytes,
          most_bytes_, bytes_for_any_file >> 30, highest_inflation);
  inflated_ += bytes;
}

void Allowance::check_array_count(uint64_t count) {
  constexpr uint64_t most_arrays = 1'000'000;
  require(count <= most_arrays, "it has {} arrays, and the limit is {}", count, most_arrays);
}

}  // namespace symgraph
