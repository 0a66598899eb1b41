// `./run bench --scale`: how the time and memory of each stage in a graph's life grow with the number of nodes.

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <utility>

#include "large_graphs.hpp"

namespace {

namespace sg = symgraph;

constexpr auto usage = R"(Usage: ./run bench --scale [chain|fan|rnn...] [NODES...]
Prints the CPU seconds of each stage, on one thread with a stack of 256 KB, and the peak resident memory.
The default is all three graphs, with 10000 and 100000 nodes.
)";

constexpr auto heading =
    "| Graph | Nodes | Build | Save | Load | Infer | Bind | Predict | Bind to train | Forward, backward "
    "| First SGD step | Destroy | Total | Peak MB |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n";

using Maker = large::Graph (*)(int64_t nodes);

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void measure(const std::string& name, Maker make, int64_t nodes) {
  std::string row = fmt::format("| {} | {} |", name, nodes);
  const double start = cpu_seconds();
  double last = start;
  const auto lap = [&] {
    const double before = std::exchange(last, cpu_seconds());
    row += fmt::format(" {:.3f} |", last - before);
  };
  {
    const large::Graph built = make(nodes);
    lap();
    const std::string json = sg::to_json(built.output);
    lap();
    const sg::Symbol graph = sg::from_json(json);
    lap();
    const sg::ShapeMap shapes{{"data", built.data}};
    sg::infer(graph, {shapes});
    lap();
    sg::Executor predicting = sg::bind(graph, {.inputs = shapes, .threads = 1});
    lap();
    for (const auto& [unused, parameter] : predicting.parameters()) parameter.fill(0.125);
    const sg::TensorMap inputs{{"data", sg::Tensor::full(built.data, 1)}};
    predicting.forward(inputs);
    lap();
    sg::Executor training =
        sg::bind(graph, {.inputs = shapes, .parameters = predicting.parameters(), .train = true, .threads = 1});
    lap();
    training.forward(inputs);
    training.backward();
    lap();
    sg::Sgd{}.step(training, inputs);
    lap();
  }
  lap();
  rusage resources{};
  getrusage(RUSAGE_SELF, &resources);
  fmt::print("{} {:.2f} | {} |\n", row, last - start, resources.ru_maxrss / 1024);
}

/// A process of its own gives each row its own peak.
bool measure_in_child(const std::string& name, Maker make, int64_t nodes) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    large::on_small_stack([&] { measure(name, make, nodes); });
    std::fflush(stdout);
    _exit(0);
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, Maker> makers{{"chain", large::chain}, {"fan", large::fan}, {"rnn", large::unrolled_rnn}};
  std::vector<std::string> names;
  std::vector<int64_t> sizes;
  for (const std::string argument : std::span(argv + 1, argv + argc)) {
    if (makers.contains(argument)) {
      names.push_back(argument);
    } else if (!argument.empty() && argument.find_first_not_of("0123456789") == std::string::npos) {
      sizes.push_back(std::stoll(argument));
    } else if (argument != "--scale") {
      std::fputs(usage, stderr);
      return argument == "--help" ? 0 : 2;
    }
  }
  if (names.empty()) names = {"chain", "fan", "rnn"};
  if (sizes.empty()) sizes = {10'000, 100'000};
  std::fputs(heading, stdout);
  for (const std::string& name : names) {
    for (const int64_t nodes : sizes) {
      if (!measure_in_child(name, makers.at(name), nodes)) return 1;
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
