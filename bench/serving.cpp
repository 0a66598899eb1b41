// symgraph's side of `./run bench --serving`. Each command prints one line of JSON.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <cstdio>
#include <future>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;
using Clock = std::chrono::steady_clock;

constexpr auto usage = R"(Usage: symgraph-serving sizes FOLDER THREADS
       symgraph-serving share FOLDER SECONDS
The folder has graph.json, weights.npz, an example in inputs.npz and, for `sizes`, images.npz.
)";

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

sg::Executor bind_model(const std::string& folder, const sg::TensorMap& example, int threads) {
  sg::BindOptions options{.parameters = sg::load_tensors(folder + "/weights.npz"), .threads = threads};
  for (const auto& [name, input] : example) options.inputs[name] = input.shape();
  return sg::bind(sg::load(folder + "/graph.json"), options);
}

/// Times one pass over images whose sizes the executor has not seen, and saves all the outputs.
void time_sizes(const std::string& folder, int threads) {
  const sg::TensorMap example = sg::load_tensors(folder + "/inputs.npz");
  sg::Executor net = bind_model(folder, example, threads);
  net.forward(example);

  std::vector<double> times_ms;
  sg::TensorMap results;
  for (const auto& [name, image] : sg::load_tensors(folder + "/images.npz")) {
    const auto start = Clock::now();
    const std::vector<sg::Tensor> outputs = net.forward({{example.begin()->first, image}});
    times_ms.push_back(seconds_since(start) * 1e3);
    for (size_t i = 0; i < outputs.size(); ++i) results[fmt::format("{}-output{}", name, i)] = outputs[i];
  }
  sg::save_tensors(results, folder + "/outputs.npz");
  fmt::print("{{\"times_ms\": [{}]}}\n", fmt::join(times_ms, ", "));
}

/// The steps per second of `count` executors that share a model, each on a thread of its own.
double throughput(const sg::Executor& model, const sg::TensorMap& inputs, int count, double seconds) {
  std::vector<sg::Executor> nets;
  nets.reserve(count);
  for (int i = 0; i < count; ++i) nets.emplace_back(model.share()).forward(inputs);

  const auto rate_of = [&](sg::Executor* net) {
    int steps = 0;
    const auto start = Clock::now();
    for (; steps == 0 || seconds_since(start) < seconds; ++steps) net->forward(inputs);
    return steps / seconds_since(start);
  };
  std::vector<std::future<double>> rates;
  rates.reserve(count);
  for (sg::Executor& net : nets) rates.push_back(std::async(std::launch::async, rate_of, &net));
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

void time_sharing(const std::string& folder, double seconds) {
  const sg::TensorMap inputs = sg::load_tensors(folder + "/inputs.npz");
  const sg::Executor model = bind_model(folder, inputs, 1);
  const double one = throughput(model, inputs, 1, seconds);
  const double two = throughput(model, inputs, 2, seconds);
  fmt::print("{{\"one\": {}, \"two\": {}}}\n", one, two);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 3 && arguments[0] == "sizes") {
    time_sizes(arguments[1], std::stoi(arguments[2]));
  } else if (arguments.size() == 3 && arguments[0] == "share") {
    time_sharing(arguments[1], std::stod(arguments[2]));
  } else {
    std::fputs(usage, stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
