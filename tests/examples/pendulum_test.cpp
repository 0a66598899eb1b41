#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

TEST_CASE("The pendulum's constants are learned through the adaptive solver", "[examples]") {
  const ProgramResult pendulum = run_program(TemporaryFolder(), "pendulum");
  CAPTURE(pendulum.out, pendulum.err);
  REQUIRE(pendulum.status == 0);
  CHECK(std::abs(pendulum.number_after("Gravity:") - 9.81) < 0.02);
  CHECK(std::abs(pendulum.number_after("Friction:") - 0.3) < 0.01);
}

}  // namespace
}  // namespace symgraph::testing
