#include "symgraph/graph/infer/term.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace symgraph {

Term::Term(int64_t number) { add({}, number); }

void Term::add(const Monomial& monomial, int64_t coefficient) {
  int64_t& sum = coefficients_[monomial];
  sum += coefficient;
  if (sum == 0) coefficients_.erase(monomial);
}

std::optional<int64_t> Term::number() const {
  if (coefficients_.empty()) return 0;
  const auto& [monomial, coefficient] = *coefficients_.begin();
  return monomial.empty() ? std::optional(coefficient) : std::nullopt;
}

bool Term::is_manageable() const {
  constexpr int64_t largest = 1 << 28;
  const auto is_small = [](const auto& entry) { return entry.second > -largest && entry.second < largest; };
  return divisor_ < largest && coefficients_.size() <= 8 && std::ranges::all_of(coefficients_, is_small) &&
         text().size() <= 120;
}

Term Term::as_polynomial() const { return divisor_ == 1 ? *this : Term("(" + text() + ")"); }

Term Term::operator+(const Term& other) const {
  if (divisor_ == 1 && other.divisor_ > 1) return other + *this;
  Term sum = *this;
  for (const auto& [monomial, coefficient] : other.as_polynomial().coefficients_)
    sum.add(monomial, coefficient * divisor_);
  return sum;
}

Term Term::operator*(const Term& other) const {
  if (number() == 1 || other.number() == 1) return number() == 1 ? other : *this;
  Term product = 0;
  const Term second = other.as_polynomial();
  for (const auto& [left, a] : as_polynomial().coefficients_) {
    for (const auto& [right, b] : second.coefficients_) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      product.add(both, a * b);
    }
  }
  return product;
}

Term Term::operator/(int64_t divisor) const {
  int64_t common = divisor_ * divisor;
  for (const auto& [monomial, coefficient] : coefficients_)
    common = monomial.empty() ? common : std::gcd(common, coefficient);
  Term result = 0;
  for (const auto& [monomial, coefficient] : coefficients_)
    result.add(monomial, coefficient / common - (coefficient % common < 0 ? 1 : 0));
  result.divisor_ = divisor_ * divisor / common;
  return result;
}

std::optional<Term> Term::quotient(const Term& divisor) const {
  if (const std::optional<int64_t> number = divisor.number())
    return *number > 0 ? std::optional(*this / *number) : std::nullopt;
  // Long division, with the divisor's common factor taken out first.
  Term by = divisor.as_polynomial();
  int64_t common = 0;
  for (const auto& [monomial, coefficient] : by.coefficients_) common = std::gcd(common, coefficient);
  by = by / common;
  const auto& [leading, factor] = *by.coefficients_.begin();
  Term result = 0;
  for (Term rest = as_polynomial(); !rest.coefficients_.empty();) {
    const auto& [highest, coefficient] = *rest.coefficients_.begin();
    if (!std::ranges::includes(highest, leading) || coefficient % factor != 0) return std::nullopt;
    Monomial missing;
    std::ranges::set_difference(highest, leading, std::back_inserter(missing));
    Term part = 0;
    part.add(missing, coefficient / factor);
    result = result + part;
    rest = rest + part * by * -1;
    if (!result.is_manageable() || !rest.is_manageable()) return std::nullopt;
  }
  return result / common;
}

std::string Term::text() const {
  std::string sum;
  // A difference reads best with what is subtracted last.
  for (const bool positive : {true, false}) {
    for (const auto& [monomial, coefficient] : coefficients_) {
      if ((coefficient > 0) != positive) continue;
      Monomial factors = monomial;
      if (std::abs(coefficient) != 1 || monomial.empty())
        factors.insert(factors.begin(), std::to_string(std::abs(coefficient)));
      sum += fmt::format("{}{}", positive ? (sum.empty() ? "" : " + ") : " - ", fmt::join(factors, "*"));
    }
  }
  if (divisor_ == 1) return sum.empty() ? "0" : sum;
  return coefficients_.size() > 1 ? fmt::format("({})/{}", sum, divisor_) : fmt::format("{}/{}", sum, divisor_);
}

}  // namespace symgraph
