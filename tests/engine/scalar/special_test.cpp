// The scalar functions that the C library does not supply, against identities and known values.

#include <catch2/catch_test_macros.hpp>
#include <numbers>

#include "symgraph/engine/scalar/kernel_language.hpp"

namespace symgraph_kernel {
namespace {

bool close(double got, double want, double tolerance = 1e-13) { return fabs(got - want) <= tolerance * fabs(want); }

TEST_CASE("digamma and trigamma have their known values and recurrences", "[formula]") {
  using namespace std::numbers;
  CHECK(close(op_digamma(1.0), -egamma));
  CHECK(close(op_digamma(0.5), -egamma - 2 * ln2));
  CHECK(close(op_trigamma(1.0), pi * pi / 6));
  for (const double x : {-7.25, -0.75, 0.125, 15.5, 19.5, 300.0}) {
    CAPTURE(x);
    CHECK(close(op_digamma(x + 1), op_digamma(x) + 1 / x));
    CHECK(close(op_trigamma(x + 1), op_trigamma(x) - 1 / (x * x)));
  }
  CHECK(isnan(op_digamma(-3.0)));
  CHECK(op_trigamma(-3.0) == infinity());
  CHECK(close(op_lgamma(-0.5), log(2 * sqrt(pi))));
}

TEST_CASE("erfinv inverts erf, near 0 and 1 too", "[formula]") {
  for (const double x : {1e-300, 1e-9, -0.3, 0.5, 0.99}) CHECK(close(erf(op_erfinv(x)), x));
  CHECK(close(erfc(op_erfinv(1 - 0x1p-50)), 0x1p-50));
  CHECK(op_erfinv(-1.0F) == -infinity());
  CHECK(isnan(op_erfinv(1.5)));
}

TEST_CASE("the incomplete gamma function's methods agree where they meet", "[formula]") {
  for (const double x : {99'000.0, 100'000.5, 100'002.0, 102'000.0}) {
    CAPTURE(x);
    CHECK(close(op_igamma(1e5, x), incomplete_gamma_asymptotic(1e5, x, false), 1e-9));
    CHECK(close(op_igammac(1e5, x), incomplete_gamma_asymptotic(1e5, x, true), 1e-9));
  }
}

TEST_CASE("the integer remainder never traps", "[formula]") {
  CHECK(op_fmod<int64_t>(-7, 3) == -1);
  CHECK(op_fmod<int64_t>(7, 0) == 0);
  CHECK(op_fmod<int64_t>(INT64_MIN, -1) == 0);
}

}  // namespace
}  // namespace symgraph_kernel
