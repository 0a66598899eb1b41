#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("The demo learns its generated images, and saves a model that the command can use", "[examples]") {
  const TemporaryFolder folder;
  const ProgramResult demo = run_program(folder, "fashion-mnist model");
  CAPTURE(demo.out, demo.err);
  REQUIRE(demo.status == 0);
  CHECK_THAT(demo.out, ContainsSubstring("generated"));
  CHECK(std::stod(demo.out.substr(demo.out.rfind(':') + 1)) > 95);

  const ProgramResult shown = run_program(
      folder, "symgraph show model/fashion-symbol.json --params model/fashion-0000.params --shape image=1,1,28,28");
  CHECK_THAT(shown.out, ContainsSubstring("(1, 10)"));
  CHECK(shown.err.empty());
}

TEST_CASE("The demo names a data file that is missing", "[examples]") {
  const ProgramResult demo = run_program(TemporaryFolder(), "fashion-mnist model absent");
  CHECK(demo.status == 1);
  CHECK_THAT(demo.err, ContainsSubstring("absent/train-images-idx3-ubyte.gz"));
}

}  // namespace
}  // namespace symgraph::testing
