#include <catch2/catch_test_macros.hpp>

#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

TEST_CASE("The LSTM recalls a marked digit, also in longer sequences than it was trained on", "[examples]") {
  const ProgramResult lstm = run_program(TemporaryFolder(), "lstm");
  CAPTURE(lstm.out, lstm.err);
  REQUIRE(lstm.status == 0);
  CHECK(lstm.number_after("2 to 12 tokens:") > 0.98);  // Guessing gives 0.1.
  CHECK(lstm.number_after("in training:") > 0.9);
}

}  // namespace
}  // namespace symgraph::testing
