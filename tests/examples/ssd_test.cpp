#include <catch2/catch_test_macros.hpp>

#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

TEST_CASE("The detector finds its generated shapes after a short training, and draws them", "[examples]") {
  const TemporaryFolder folder;
  const ProgramResult ssd = run_program(folder, "ssd found.png 150");
  CAPTURE(ssd.out, ssd.err);
  REQUIRE(ssd.status == 0);
  CHECK(std::stod(ssd.out.substr(ssd.out.rfind(':') + 1)) > 0.8);
  CHECK(run_program(folder, "head -c 4 found.png").out == "\x89PNG");
}

}  // namespace
}  // namespace symgraph::testing
