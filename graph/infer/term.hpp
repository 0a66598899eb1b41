#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace symgraph {

/// An extent in terms of named ones: a polynomial over a divisor, rounded down, such as `(height + 31)/32`.
class Term {
 public:
  Term(int64_t number);
  explicit Term(std::string name) : coefficients_{{{std::move(name)}, 1}} {}

  std::optional<int64_t> number() const;
  /// Whether it is small enough to print, and to combine with another without overflow.
  bool is_manageable() const;

  Term operator+(const Term& other) const;
  Term operator*(const Term& other) const;
  /// Rounds down. The divisor is positive.
  Term operator/(int64_t divisor) const;
  /// Of a division that is known to leave no remainder.
  std::optional<Term> quotient(const Term& divisor) const;
  bool operator==(const Term&) const = default;

  std::string text() const;

 private:
  /// Sorted names, which are multiplied.
  using Monomial = std::vector<std::string>;
  struct HighestFirst {
    bool operator()(const Monomial& a, const Monomial& b) const {
      return a.size() != b.size() ? a.size() > b.size() : a < b;
    }
  };

  /// Without a divisor: one that has one becomes a name.
  Term as_polynomial() const;
  void add(const Monomial& monomial, int64_t coefficient);

  std::map<Monomial, int64_t, HighestFirst> coefficients_;
  int64_t divisor_ = 1;
};

}  // namespace symgraph
