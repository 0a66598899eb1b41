#pragma once

#include <cstddef>
#include <iterator>
#include <random>
#include <string>
#include <string_view>
#include <symgraph/symgraph.hpp>
#include <vector>

namespace symgraph::fuzz {

/// The choices of one mutation.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  size_t below(size_t count) { return engine_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  /// The range must not be empty.
  auto& pick(auto& range) { return *std::next(std::begin(range), static_cast<int>(below(std::size(range)))); }

 private:
  std::mt19937 engine_;
};

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// Reads the input. It may throw an Error, and nothing else.
  void (*read)(std::string_view input);
  /// Inputs to start from, given the folder of exported operator samples.
  Seeds (*seeds)(const std::string& samples);
  /// A change that random bytes would rarely make. If it throws an Error, bytes are changed instead.
  std::string (*mutate)(const std::string& input, Dice& dice) = nullptr;
  /// Joins two inputs, on the same terms.
  std::string (*cross)(const std::string& first, const std::string& second, Dice& dice) = nullptr;
};

std::vector<Target> array_targets();
std::vector<Target> graph_targets();
std::vector<Target> onnx_targets();

/// The operator samples as JSON, with the types of their inputs as hints.
Seeds sample_graphs(const std::string& samples);
/// Takes a small graph through inference, planning and, if that is quick, a run. `variant` picks the options.
void infer_bind_run(const Symbol& graph, size_t variant);

/// One of libFuzzer's own mutations.
std::string mutate_bytes(std::string bytes);

/// Ends the run with a finding unless the promise holds.
void expect(bool holds, std::string_view promise);

}  // namespace symgraph::fuzz
