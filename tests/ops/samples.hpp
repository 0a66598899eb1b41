#pragma once

// Each operator has samples, and one generic test takes every sample through JSON, hidden extents, every floating
// dtype, other memory layouts, finite differences (twice over), every gradient request and every device.

#include <deque>
#include <functional>
#include <limits>
#include <source_location>
#include <string>
#include <symgraph/symgraph.hpp>

#include "tests/support/array.hpp"

namespace testing {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

using Symbols = std::vector<sg::Symbol>;
using Arrays = std::vector<Array>;
using Build = std::function<sg::Symbol(const Symbols& inputs)>;

/// What a reference returns: one array, or one for each output.
struct Expected : Arrays {
  Expected(Array output) : Arrays{std::move(output)} {}
  Expected(Arrays outputs) : Arrays(std::move(outputs)) {}
};
using Reference = std::function<Expected(const Arrays& inputs)>;

struct Sample {
  /// Some extent of an input does not follow from the outputs and the other extents.
  Sample& one_way() { return set(&Sample::recovers_extents, false); }
  /// The reference describes a training pass.
  Sample& training() { return set(&Sample::trains, true); }
  /// Rounding the inputs to a half type would make ties, or move them across a boundary.
  Sample& no_halves() { return set(&Sample::takes_halves, false); }
  /// The inputs lie where the function has no derivative, so only values are checked.
  Sample& values_only() { return set(&Sample::differentiates, false); }
  /// Larger inputs that are drawn from the same numbers may be singular, so random graphs keep this size.
  Sample& one_size() { return set(&Sample::resizes, false); }
  /// The gradients of all inputs for head gradients of ones, where they are not the derivative by design.
  Sample& gradients(Reference reference) { return set(&Sample::expected_gradients, std::move(reference)); }
  /// Inputs that stay float32 beside half types.
  Sample& wide(std::vector<size_t> indices) { return set(&Sample::wide_inputs, std::move(indices)); }
  /// Why MXNet's result is another, for `./run mxnet-oracle --samples`. docs/mxnet.md lists each reason.
  Sample& unlike_mxnet(std::string reason) { return set(&Sample::mxnet_difference, std::move(reason)); }

  template <class T>
  Sample& set(T Sample::* member, T value) {
    this->*member = std::move(value);
    return *this;
  }

  Build build;
  /// float64 inputs are also tried in the other floating dtypes; all others are used as they are.
  std::vector<sg::Tensor> inputs;
  Reference reference;
  /// If this is set, the sample must be refused with a message that has it.
  std::string refusal;
  std::source_location where;
  bool recovers_extents = true;
  bool trains = false;
  bool takes_halves = true;
  bool differentiates = true;
  bool resizes = true;
  Reference expected_gradients;
  std::vector<size_t> wide_inputs;
  std::string mxnet_difference;
};

class Samples {
 public:
  using Where = std::source_location;

  /// The reference is a plain loop.
  Sample& check(Build build, std::vector<sg::Tensor> inputs, Reference reference, Where where = Where::current());
  /// The outputs were worked out by hand.
  Sample& exact(Build build, std::vector<sg::Tensor> inputs, Arrays outputs, Where where = Where::current());
  void rejects(Build build, std::vector<sg::Tensor> inputs, std::string message, Where where = Where::current());

  std::deque<Sample> all;
};

/// An operator by its JSON name and attributes, for those that have no C++ function of their own.
Build op(std::string name, sg::Attributes attributes = {}, size_t outputs = 1);

/// The samples of every family, and a sample's graph on variables called in0, in1, ...
std::vector<Sample> all_samples();
sg::Symbol graph_of(const Sample& sample);

/// Registers the tests of a list of samples.
struct SampleFamily {
  SampleFamily(const char* name, void (*add)(Samples&)) noexcept;
};

}  // namespace testing

#define SYMGRAPH_JOIN(a, b) a##b
#define SYMGRAPH_NUMBERED(name, number) SYMGRAPH_JOIN(name, number)
/// SAMPLE_FAMILY("name", [](Samples& s) { ... });
#define SAMPLE_FAMILY const ::testing::SampleFamily SYMGRAPH_NUMBERED(family, __COUNTER__)
