// Classifies image files on several threads, which share one model's weights and plans.

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

constexpr const char* usage = R"(Usage: serve GRAPH WEIGHTS THREADS IMAGE...
Prints each image's best class and its score. The model's input, "data", gets the RGB pixels at their own size.
)";

/// One request. A bad one gets an error for an answer, and the executor stays good for the next.
std::string answer(sg::Executor& net, const std::string& path) try {
  const std::vector<float> scores = net.forward({{"pixels", sg::load_image(path)}})[0].to_vector<float>();
  const auto best = std::ranges::max_element(scores);
  return "class " + std::to_string(best - scores.begin()) + ", score " + std::to_string(*best);
} catch (const sg::Error& error) {
  return std::string("error: ") + error.what();
}

}  // namespace

int main(int argc, char** argv) try {
  const int threads = argc > 4 ? std::stoi(argv[3]) : 0;
  if (threads < 1) {
    std::fputs(usage, stderr);
    return 2;
  }
  const std::vector<std::string> requests(argv + 4, argv + argc);

  // An image is (height, width, 3), and the model takes (batch, 3, height, width).
  const sg::Predictor model = sg::load_model(argv[1], argv[2]);
  const sg::Symbol data = sg::expand_dims(sg::transpose(sg::variable("pixels"), {2, 0, 1}), 0);
  // With one thread for each executor, requests do not compete for cores. Other sizes are planned as they come.
  const sg::Executor net = sg::bind(
      model.graph().substitute({{"data", data}}),
      {.inputs = {{"pixels", sg::load_image(requests[0]).shape()}}, .parameters = model.weights(), .threads = 1});

  std::vector<std::string> answers(requests.size());
  std::atomic<size_t> next = 0;
  const auto serve = [&](sg::Executor own) {
    for (size_t i = next++; i < requests.size(); i = next++) answers[i] = answer(own, requests[i]);
  };
  std::vector<std::future<void>> workers(threads);
  for (auto& worker : workers) worker = std::async(std::launch::async, serve, net.share());
  for (auto& worker : workers) worker.get();

  for (size_t i = 0; i < requests.size(); ++i) std::printf("%s: %s\n", requests[i].c_str(), answers[i].c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
