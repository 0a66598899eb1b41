#pragma once

#include <random>

#include "tests/executor/random_graphs/random_graph.hpp"

namespace testing {

class Dice {
 public:
  explicit Dice(uint64_t seed) : generator_(seed) {}

  int64_t below(size_t limit) { return static_cast<int64_t>(generator_() % limit); }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class T = int64_t>
  T among(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  /// A float64 tensor of numbers that float32 can hold.
  sg::Tensor uniform(const sg::Shape& shape, double low, double high);

 private:
  std::mt19937_64 generator_;
};

struct Value {
  sg::Symbol symbol;
  sg::Shape shape;
};

/// A graph under construction, with the glue that lets any of its values feed any operator.
class Builder : public Dice {
 public:
  Builder(uint64_t seed, const Flavour& flavour) : Dice(seed), flavour_(flavour) { result_.is_smooth = one_in(2); }

  sg::DType dtype() const { return flavour_.dtype; }
  bool is_smooth() const { return result_.is_smooth; }

  /// A variable that takes no noise and no gradient, such as an index or a state.
  sg::Symbol discrete(const sg::Tensor& value);
  sg::Symbol continuous(const sg::Tensor& value);
  sg::Symbol weight(const sg::Shape& shape, double bound = 1) { return continuous(uniform(shape, -bound, bound)); }

  /// The place where the flavour's noise enters.
  sg::Symbol rounded(const sg::Symbol& x) const;
  /// Some of a value's elements in another shape, through views where that is possible.
  sg::Symbol fit(const Value& x, const sg::Shape& shape);
  /// The same numbers, perhaps lying otherwise in memory.
  sg::Symbol laid_out_anyhow(const Value& x);

  /// Offers a value to later operators.
  void keep(const Value& x) { pool_.push_back({rounded(x.symbol), x.shape}); }
  const Value& newest() const { return pool_.back(); }
  const Value& any() { return pool_[below(pool_.size())]; }

  void output(const sg::Symbol& x) { outputs_.push_back(x); }
  void note_narrow_floats() { result_.has_narrow_floats = true; }
  /// Values that nothing reads become outputs too.
  RandomGraph finish();

 private:
  Flavour flavour_;
  RandomGraph result_;
  std::vector<Value> pool_;
  Symbols outputs_;
};

/// Appends a layer of the kind that the passes look for. It keeps the shape, (batch, channels, height, width).
void add_layer(Builder& builder, const sg::Shape& shape);

/// Appends an operator sample, fed by earlier values and sometimes at another size.
void add_sample(Builder& builder, const Sample& sample);

}  // namespace testing
