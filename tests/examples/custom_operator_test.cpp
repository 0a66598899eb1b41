#include <catch2/catch_test_macros.hpp>

#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

TEST_CASE("The custom operator has the right gradient, learns, and comes back from JSON", "[examples]") {
  const ProgramResult custom = run_program(TemporaryFolder(), "custom-operator");
  CAPTURE(custom.out, custom.err);
  REQUIRE(custom.status == 0);
  CHECK(custom.number_after("finite differences:") < 1e-6);
  // 1 + sin(2) / 2 and 1 + sin(3) / 2.
  CHECK(custom.out.ends_with("Learned frequencies: 2.000 3.000\nReloaded, at x = 1: 1.455 1.071\n"));
}

}  // namespace
}  // namespace symgraph::testing
