#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <clocale>
#include <fstream>
#include <future>
#include <latch>
#include <locale>
#include <sstream>

#include "symgraph/engine/system/quota.hpp"
#include "tests/support/check.hpp"
#include "tests/support/program.hpp"

namespace testing {
namespace {

using sg::Tensor;
using symgraph::testing::TemporaryFolder;
using Values = std::vector<double>;

constexpr size_t megabyte = size_t{1} << 20;

Tensor floats(const sg::Shape& shape) { return random(shape, -1, 1, sg::DType::float32); }

/// It has kernels of ours and of oneDNN's, and generated code.
sg::Symbol network(int64_t hidden = 32) {
  sg::Symbol x = sg::convolution(sg::variable("data"), {.kernel = {3, 3}, .num_filter = 16, .pad = {1, 1}}, "conv");
  x = sg::pooling(sg::relu(sg::batch_norm(x, {}, "bn")), {.pool_type = sg::PoolType::avg, .global_pool = true});
  x = sg::layer_norm(sg::fully_connected(x, {.num_hidden = hidden}, "fc1"), {}, "norm");
  return sg::fully_connected(x, {.num_hidden = hidden}, "fc2");
}

sg::Executor bind_network(const sg::Symbol& graph, const Tensor& data, sg::BindOptions options) {
  options.inputs = {{"data", data.shape()}};
  const bool has_weights = !options.parameters.empty();
  sg::Executor net = sg::bind(graph, std::move(options));
  if (!has_weights) sg::initialize(net);
  return net;
}

/// Calls `work` with each number below `count`, all at once.
template <class Work>
auto on_threads(int count, const Work& work) {
  std::latch start(count);
  std::vector<std::future<decltype(work(0))>> futures(count);
  for (int i = 0; i < count; ++i) {
    futures[i] = std::async(std::launch::async, [&, i] {
      start.arrive_and_wait();
      return work(i);
    });
  }
  std::vector<decltype(work(0))> results;
  results.reserve(count);
  for (auto& future : futures) results.push_back(future.get());
  return results;
}

size_t resident_bytes() {
  malloc_trim(0);
  size_t mapped = 0;
  size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

/// A sanitizer keeps freed memory, and adds its own.
void skip_if_memory_is_instrumented() {
  const std::vector<char> probe(megabyte);
  if (const struct mallinfo2 heap = mallinfo2(); heap.uordblks + heap.hblkhd < probe.size()) SKIP("malloc is replaced");
}

TEST_CASE("an executor may move between threads, even within a step", "[load][threads]") {
  const sg::TensorMap batch{{"data", floats({8, 3, 32, 32})}};
  sg::Executor staying = bind_network(network(), batch.at("data"), {.train = true, .threads = 2});
  sg::Executor moving = staying.share();
  staying.forward(batch);
  staying.backward();
  on_threads(1, [&](int /*thread*/) { return moving.forward(batch); });
  moving.backward();
  CHECK(sg::checksum(moving.gradients()) == sg::checksum(staying.gradients()));
}

TEST_CASE("sixteen threads bind and run one model, with one thread's results", "[load][threads]") {
  const sg::Symbol graph = network();
  const Tensor data = floats({4, 3, 32, 32});
  for (const int threads : {1, 2}) {
    sg::Executor model = bind_network(graph, data, {.threads = threads});
    const auto rows = [&](int i) { return sg::TensorMap{{"data", data.slice(0, 1 + i % 4)}}; };
    const std::vector<Values> results = on_threads(16, [&](int i) {
      const sg::BindOptions same{.parameters = model.parameters(), .threads = threads};
      sg::Executor own = i < 8 ? model.share() : bind_network(sg::from_json(sg::to_json(graph)), data, same);
      for (int other = 1; other < 4; ++other) own.forward(rows(i + other));
      return values(own.forward(rows(i))[0]);
    });
    sg::TensorMap copies = model.parameters();
    for (auto& [name, copy] : copies) copy = copy.clone();
    sg::Executor alone = bind_network(graph, data, {.parameters = copies, .threads = threads});
    for (int i = 0; i < 16; ++i) CHECK(results[i] == values(alone.forward(rows(i))[0]));
  }
}

TEST_CASE("sixteen threads hold one copy of the weights, packed ones included", "[load][memory]") {
  skip_if_memory_is_instrumented();
  const sg::Symbol graph = network(4096);
  const Tensor data = floats({8, 3, 4, 4});
  sg::Executor model = bind_network(graph, data, {.threads = 1});
  model.forward({{"data", data}});
  const size_t before = resident_bytes();
  const std::vector<sg::Executor> nets = on_threads(16, [&](int i) {
    sg::Executor own =
        i < 8 ? model.share() : bind_network(graph, data, {.parameters = model.parameters(), .threads = 1});
    own.forward({{"data", data}});
    return own;
  });
  CHECK(resident_bytes() < before + model.parameters().at("fc2_weight").bytes() / 2);
}

TEST_CASE("each prediction sees the old weights or the new ones", "[load][threads]") {
  const Tensor data = floats({2, 3, 8, 8});
  sg::Executor model = bind_network(network(), data, {.threads = 1});
  std::array<sg::TensorMap, 2> versions;
  std::array<Values, 2> answers;
  for (size_t i = 0; i < 2; ++i) {
    for (const auto& [name, old] : model.parameters()) versions.at(i)[name] = random(old.shape(), 0.5, 1, old.dtype());
    sg::Executor alone = bind_network(model.graph(), data, {.parameters = versions.at(i), .threads = 1});
    answers.at(i) = values(alone.forward({{"data", data}})[0]);
  }
  REQUIRE(answers[0] != answers[1]);
  model.replace_parameters(versions[0]);
  std::atomic<int> serving = 4;
  const std::vector<int> mixtures = on_threads(5, [&](int thread) {
    for (size_t turn = 1; thread == 4 && serving > 0; ++turn) model.replace_parameters(versions.at(turn % 2));
    if (thread == 4) return 0;
    sg::Executor own = model.share();
    int mixed = 0;
    for (size_t changes = 0; changes < 20 && mixed == 0;) {
      const Values answer = values(own.forward({{"data", data}})[0]);
      if (answer == answers.at(changes % 2)) continue;
      if (answer != answers.at(++changes % 2)) ++mixed;
    }
    --serving;
    return mixed;
  });
  CHECK(mixtures == std::vector<int>(5));

  model.replace_parameters(versions[0]);
  versions[1]["norm_gamma"] = Tensor::zeros({3});
  CHECK_REFUSES("\"norm_gamma\" has the shape (32", model.replace_parameters(versions[1]));
  CHECK_REFUSES("bound as an input", model.replace_parameters({{"data", data}}));
  CHECK_REFUSES("did you mean \"fc1_bias\"", model.replace_parameters({{"fc1_bis", data}}));
  CHECK(values(model.forward({{"data", data}})[0]) == answers[0]);
}

TEST_CASE("memory is flat over 100,000 steps", "[load][memory]") {
  skip_if_memory_is_instrumented();
  const sg::TensorMap batch{{"data", floats({2, 3, 2, 2})}};
  sg::Executor net = bind_network(network(8), batch.at("data"), {.train = true, .threads = 1});
  sg::Sgd sgd{.learning_rate = 1e-6, .momentum = 0.9};
  const auto take_steps = [&](int count) {
    for (int step = 0; step < count; ++step) {
      sgd.step(net, batch);
      if (step % 10 == 0) net.forward(batch, sg::Mode::inference);
    }
    return resident_bytes();
  };
  const size_t warm = take_steps(1000);
  CHECK(take_steps(100'000) < warm + megabyte);
}

TEST_CASE("memory is flat over 5,000 input shapes", "[load][memory]") {
  skip_if_memory_is_instrumented();
  // oneDNN keeps its last 1,024 primitives. This pooling needs a new one for each shape, so warming up fills its cache.
  const sg::Pooling smoothing{.kernel = {3, 3}, .pool_type = sg::PoolType::avg, .stride = {1, 1}, .pad = {1, 1}};
  const sg::Symbol graph = network().substitute({{"data", sg::pooling(sg::variable("data"), smoothing)}});
  sg::Executor net = bind_network(graph, Tensor::zeros({1, 3, 101, 51}), {.threads = 1});
  constexpr int warm_shapes = 1500;
  size_t warm = 0;
  for (int i = 0; i < 5000; ++i) {
    const int shape = i * 7 % 5000;
    net.forward({{"data", Tensor::zeros({1, 3, 1 + shape / 50, 1 + shape % 50})}});
    if (i == warm_shapes) warm = resident_bytes();
  }
  CHECK(resident_bytes() < warm + 8 * megabyte);
}

TEST_CASE("memory is flat over 100,000 different names", "[load][memory]") {
  skip_if_memory_is_instrumented();
  const size_t before = resident_bytes();
  for (int i = 0; i < 100'000; ++i) {
    std::string word = std::to_string(i);
    for (char& digit : word) digit += 'a' - '0';
    sg::variable("request_" + word + "_0");
  }
  CHECK(resident_bytes() < before + 2 * megabyte);
  // The table is full now, and automatic names still keep clear of the user's.
  const sg::Symbol taken = sg::variable("arctanh0");
  CHECK(sg::arctanh(taken).name() != taken.name());
}

TEST_CASE("an executor is usable after an error in the middle of a pass", "[load]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol w = sg::variable("w");
  sg::Executor net = sg::bind(
      sg::sqrt(x * w) + w,
      {.inputs = {{"x", {2}}}, .parameters = {{"w", tensor({2}, {1, 1})}}, .train = true, .check_finite = true});
  const auto check_works = [&] {
    CHECK(values(net.forward({{"x", tensor({2}, {4, 16})}})[0]) == Values{3, 5});
    net.backward();
    CHECK(values(net.gradients().at("w")) == Values{2, 3});
  };
  check_works();
  CHECK_REFUSES("its output holds NaN", net.forward({{"x", tensor({2}, {4, -1})}}));
  CHECK_REFUSES("must follow a forward pass", net.backward());
  check_works();
  net.forward({{"x", tensor({2}, {4, 0})}});
  CHECK_REFUSES("the gradient that it gives", net.backward());
  check_works();
  sg::Sgd sgd{.learning_rate = 0.25};
  CHECK_REFUSES("its output holds NaN", sgd.step(net, {{"x", tensor({2}, {4, -1})}}));
  sgd.step(net, {{"x", tensor({2}, {4, 16})}});
  CHECK(values(net.parameters().at("w")) == Values{0.5, 0.25});
  net.replace_parameters({{"w", tensor({2}, {1, 1})}});
  check_works();
}

/// As German is. A std::locale by name would do, but glibc leaks when it makes one from LOCPATH.
struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

TEST_CASE("results do not depend on the C or the C++ locale", "[load]") {
  const TemporaryFolder folder;
  if (symgraph::testing::run_program(folder, "localedef -i de_DE -f ISO-8859-1 ./de_DE").status != 0)
    SKIP("there is no German locale to compile");
  const auto work = [&] {
    const sg::Symbol scores = sg::fully_connected(sg::variable("x"), {.num_hidden = 1000}, "fc");
    const std::string json = sg::to_json(sg::stop_gradient(scores, "scores"));
    const sg::Symbol sum = sg::from_json(sg::to_json(sg::variable("x", {.shape = sg::Shape{1000}}) + 0.75));
    sg::save_tensors({{"x", Tensor::full({1000}, 1.25)}}, folder / "x.npz");
    sg::save_tensors(sg::load_tensors(folder / "x.npz"), folder / "x.safetensors");
    const Tensor result = evaluate(sum, sg::load_tensors(folder / "x.safetensors"))[0];
    CHECK(values(result) == Values(1000, 2));
    std::ostringstream printed;
    printed << Tensor::full({1000}, 1234.5);
    return json + printed.str();
  };
  const std::string in_classic = work();
  setenv("LOCPATH", folder.path().c_str(), 1);
  const std::unique_ptr<const std::locale, void (*)(const std::locale*)> restore(
      &std::locale::classic(), [](const std::locale* classic) { std::locale::global(*classic); });
  std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  REQUIRE(std::setlocale(LC_ALL, "de_DE") != nullptr);
  unsetenv("LOCPATH");
  REQUIRE(std::to_string(0.5) == "0,500000");
  CHECK(work() == in_classic);
}

TEST_CASE("the CPU quota is the tightest of the process's control groups", "[load]") {
  const TemporaryFolder root;
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  };
  const auto quota = [&] { return sg::host::cpu_quota(root.path()).value_or(0); };
  CHECK(quota() == 0);
  SECTION("version 2") {
    write("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
    write("proc/self/cgroup", "0::/pods/pod1/worker");
    write("sys/fs/cgroup/pods/pod1/worker/cpu.max", "max 100000");
    write("sys/fs/cgroup/pods/pod2/cpu.max", "100000 100000");
    CHECK(quota() == 0);
    write("sys/fs/cgroup/pods/cpu.max", "800000 100000");
    CHECK(quota() == 8);
    write("sys/fs/cgroup/pods/pod1/worker/cpu.max", "125000 50000");
    CHECK(quota() == 3);
    write("sys/fs/cgroup/cpu.max", "5000 100000");
    CHECK(quota() == 1);
  }
  SECTION("version 1, in a container that sees only its own group") {
    write("proc/self/mountinfo",
          "38 36 0:34 /docker/1f /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
          "37 36 0:33 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct");
    write("proc/self/cgroup", "5:cpuset:/docker/1f\n4:cpu,cpuacct:/docker/1f/job\n0::/");
    write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
    write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
    CHECK(quota() == 0);
    write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000");
    CHECK(quota() == 4);
    write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000");
    write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "200000");
    CHECK(quota() == 2);
  }
}

bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A hang becomes a failure.
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_CASE("a child that is forked after a run on several threads can run too", "[load]") {
  const sg::TensorMap batch{{"data", floats({8, 3, 32, 32})}};
  sg::Executor net = bind_network(network(), batch.at("data"), {.threads = 3});
  const Values want = values(net.forward(batch)[0]);
  for (const bool binds_anew : {false, true}) {
    CHECK(holds_in_child([&] {
      if (binds_anew) net = bind_network(network(), batch.at("data"), {.parameters = net.parameters(), .threads = 3});
      return values(net.forward(batch)[0]) == want;
    }));
    CHECK(values(net.forward(batch)[0]) == want);
  }
}

TEST_CASE("a loader that was reading ahead goes on in a forked child, and ends there", "[load]") {
  std::optional<sg::Loader> batches(std::in_place,
                                    sg::Dataset({{"x", sg::Tensor::from<float>({6}, {0, 1, 2, 3, 4, 5})}}),
                                    sg::Batching{.batch_size = 1, .shuffle = false, .prefetch = 1});
  const auto sum_of_rest = [&] {
    double sum = 0;
    for (const sg::TensorMap& batch : *batches) sum += batch.at("x").item();
    return sum;
  };
  batches->seek({.batch = 1});
  batches->next();
  for (const bool reads : {false, true}) {
    CHECK(holds_in_child([&] {
      const bool right = !reads || sum_of_rest() == 14;
      batches.reset();
      return right;
    }));
  }
  CHECK(sum_of_rest() == 14);
}

TEST_CASE("a step flushes denormals on every thread, and leaves each thread's mode as it was", "[load][threads]") {
  constexpr int threads = 3;
  const auto threads_with_denormals = [&] {
    std::atomic<int> count = 0;
#pragma omp parallel num_threads(threads)
    {
      const volatile float denormal = 1e-39F;
      if (denormal * 2 > 0) ++count;
    }
    return count.load();
  };
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol mean = sg::pooling(x, {.kernel = {2, 2}, .pool_type = sg::PoolType::avg});
  const Tensor tiny = Tensor::full({6, 16, 64, 64}, 1e-39);
  // On a new thread, the team starts within the step.
  const auto count_after = [&](const sg::Symbol& graph) {
    const Tensor result =
        sg::bind(graph, {.inputs = {{"x", tiny.shape()}}, .threads = threads}).forward({{"x", tiny}})[0];
    return std::pair(std::ranges::count(result.values<float>(), 0.0F) == result.elements(), threads_with_denormals());
  };
  for (const sg::Symbol& graph : {x * 2, mean})
    CHECK(std::async(std::launch::async, count_after, graph).get() == std::pair(true, threads));

  const Tensor one = Tensor::full({}, 1);
  std::fesetround(FE_UPWARD);
  const Tensor sum = evaluate(x + 1e-12, {{"x", one}})[0];
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(sum.item() == 1);
}

}  // namespace
}  // namespace testing
