// What only the stand-in can see of the back end, or do to it.

#include <thread>

#include "tests/stand_in/stand_in.hpp"
#include "tests/support/check.hpp"
#include "tests/support/program.hpp"

namespace testing {
namespace {

using stand_in::counts;
using stand_in::faults;

sg::Symbol blocks(int count) {
  sg::Symbol x = sg::variable("x");
  for (int i = 0; i < count; ++i) x = sg::tanh(sg::convolution(x, {.kernel = {3, 3}, .num_filter = 4, .pad = {1, 1}}));
  return x;
}

sg::Executor bind_blocks(int count, int64_t batch, sg::Device device = sg::gpu()) {
  sg::Executor net = sg::bind(blocks(count), {.inputs = {{"x", {batch, 4, 5, 5}}}, .train = true, .device = device});
  sg::initialize(net);
  return net;
}

sg::Tensor train(sg::Executor& net, int steps) {
  sg::Sgd sgd{.momentum = 0.9};
  const sg::Tensor x = sg::Tensor::full(net.inputs().at("x").shape, 0.5);
  for (int step = 0; step < steps; ++step) sgd.step(net, {{"x", x}});
  return net.outputs()[0].to(sg::cpu());
}

// cuDNN's plans last as long as the process, so each test has a batch size of its own.

TEST_CASE("a cuDNN plan is built once for all equal layers and executors, and runs", "[stand-in]") {
  const int64_t plans = counts.cudnn_plans;
  bind_blocks(6, 11);
  CHECK(counts.cudnn_plans - plans == 3);
  const int64_t compilations = counts.compilations;
  sg::Executor net = bind_blocks(6, 11);
  CHECK(counts.cudnn_plans - plans == 3);
  CHECK(counts.compilations == compilations);
  const int64_t runs = counts.cudnn_runs;
  net.forward({{"x", random({11, 4, 5, 5})}})[0].to(sg::cpu());
  CHECK(counts.cudnn_runs - runs == 6);
}

TEST_CASE("a layer that cuDNN declines is still right, and the profile says so", "[stand-in]") {
  faults.cudnn_declines = true;
  sg::Executor net = bind_blocks(1, 12);
  sg::Executor reference =
      sg::bind(net.graph(), {.inputs = {{"x", {12, 4, 5, 5}}}, .parameters = net.parameters(), .train = true});
  CHECK(difference(train(net, 2), train(reference, 2)) < 1e-4);
  std::string kernels;
  for (const sg::LaunchProfile& launch : net.profile([&] { train(net, 1); })) kernels += launch.kernel + "\n";
  faults.cudnn_declines = false;
  CHECK_CONTAINS(kernels, "cuDNN declined the convolution");
}

TEST_CASE("whichever allocation fails, the error says so, nothing leaks, and the next try is right", "[stand-in]") {
  sg::synchronize(sg::gpu());
  const int64_t held = counts.allocations;
  const sg::Symbol graph = blocks(2);
  const auto attempt = [&](sg::Device device) {
    sg::Executor net = sg::bind(graph, {.inputs = {{"x", {13, 4, 5, 5}}}, .train = true, .device = device});
    sg::initialize(net);
    return train(net, 3);
  };
  const sg::Tensor expected = attempt(sg::cpu());
  int64_t allowed = 0;
  for (bool has_failed = true; has_failed; ++allowed) {
    faults.allocations_left = allowed;
    sg::Tensor result;
    const std::string message = error_of([&] { result = attempt(sg::gpu()); });
    has_failed = faults.allocations_left.exchange(-1) < 0;
    if (has_failed) {
      CHECK_CONTAINS(message, "the GPU is out of memory");
    } else {
      CHECK(difference(result, expected) < 1e-4);
    }
    sg::synchronize(sg::gpu());
    CHECK(counts.allocations == held);
  }
  CHECK(allowed > 10);
}

TEST_CASE("a lack of memory in cuDNN is an error, and is not taken for a declined layer", "[stand-in]") {
  const sg::Symbol graph = sg::pooling(sg::variable("x"), {.kernel = {2, 2}});
  const sg::BindOptions options{.parameters = {{"x", sg::Tensor::zeros({14, 4, 5, 5}, sg::DType::float32, sg::gpu())}},
                                .device = sg::gpu()};
  faults.allocations_left = 0;
  CHECK_REFUSES("out of memory: cuDNN", sg::bind(graph, options));
  const int64_t runs = counts.cudnn_runs;
  sg::bind(graph, options).forward()[0].to(sg::cpu());
  CHECK(counts.cudnn_runs - runs == 1);
}

TEST_CASE("a step returns before the GPU has run it, and later steps are replayed", "[stand-in]") {
  sg::Executor net = bind_blocks(2, 15);
  sg::Sgd sgd{};
  const sg::Tensor x = random({15, 4, 5, 5}, -1, 1, sg::DType::float32).to(sg::gpu());
  sgd.step(net, {{"x", x}});
  CHECK(stand_in_queued() > 0);
  net.synchronize();
  CHECK(stand_in_queued() == 0);
  const int64_t replays = counts.replays;
  for (int step = 0; step < 6; ++step) sgd.step(net, {{"x", x}});
  net.synchronize();
  CHECK(counts.replays - replays >= 8);
}

TEST_CASE("an update takes as many launches for many parameters as for few", "[stand-in]") {
  const auto launches = [](int layers) {
    sg::Executor net = bind_blocks(layers, 16);
    net.forward({{"x", random({16, 4, 5, 5})}});
    net.backward();
    net.synchronize();
    const int64_t before = counts.launches;
    sg::Adam adam{};
    adam.step(net);
    net.synchronize();
    return counts.launches - before;
  };
  CHECK(launches(40) == launches(2));
}

TEST_CASE("a process that uses GPU 1 makes no context on GPU 0", "[stand-in]") {
  const int64_t before = counts.contexts.exchange(0);
  std::thread([] {
    sg::Executor net = bind_blocks(2, 17, sg::gpu(1));
    net.profile([&] { train(net, 3); });
    train(net, 3);
  }).join();
  CHECK(counts.contexts.fetch_or(before) == 0b10);
}

TEST_CASE("a copy from one GPU to another waits for the work that makes the tensor", "[stand-in]") {
  sg::Executor net = sg::bind(sg::variable("x") * 2, {.inputs = {{"x", {3}}}, .device = sg::gpu(1)});
  const sg::Tensor moved = net.forward({{"x", tensor({3}, {1, 2, 3}).to(sg::gpu(0))}})[0].to(sg::gpu(0));
  net.forward({{"x", tensor({3}, {7, 8, 9})}})[0].to(sg::cpu());
  CHECK(values(moved) == std::vector<double>{2, 4, 6});
}

TEST_CASE("a second process finds its kernels on disk", "[stand-in]") {
  const sg::testing::TemporaryFolder folder;
  sg::save(sg::exp(sg::variable("x")), folder / "net.json");
  const std::string bench =
      "SYMGRAPH_KERNEL_CACHE=cache symgraph-stand-in bench net.json --shape x=8 --device gpu "
      "--seconds 0.01 >/dev/null && ls -i cache";
  const std::string first = sg::testing::run_program(folder, bench).out;
  CHECK(!first.empty());
  // A file is stored by renaming, which would give it another inode.
  CHECK(sg::testing::run_program(folder, bench).out == first);
}

}  // namespace
}  // namespace testing
