#include <catch2/catch_test_macros.hpp>

#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

double number_after(const std::string& text, std::string_view words) {
  return std::stod(text.substr(text.find(':', text.find(words)) + 1));
}

TEST_CASE("The GAN spreads its points around the circle", "[examples]") {
  const ProgramResult gan = run_program(TemporaryFolder(), "gan 1000");
  CAPTURE(gan.out, gan.err);
  REQUIRE(gan.status == 0);
  CHECK(number_after(gan.out, "from the circle") < 0.3);
  // Points that collapsed onto one part of the circle would have their mean near it, at a distance of 2.
  CHECK(number_after(gan.out, "from the centre") < 0.7);
}

TEST_CASE("The transformer completes lines that it has to generate itself", "[examples]") {
  const ProgramResult transformer = run_program(TemporaryFolder(), "transformer 400");
  CAPTURE(transformer.out, transformer.err);
  REQUIRE(transformer.status == 0);
  CHECK(number_after(transformer.out, "correctly") >= 85);
}

}  // namespace
}  // namespace symgraph::testing
