#include <atomic>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <chrono>
#include <thread>

#include "tests/train/training_set.hpp"

namespace symgraph::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

/// One of two ranks, of which the other agrees with everything and adds zeros. tests/parallel/ has real ones.
struct QuietPartner final : Communicator {
  explicit QuietPartner(int rank) : own_rank(rank) {}

  int rank() const override { return own_rank; }
  int ranks() const override { return 2; }
  int ranks_sharing_cores() const override { return 1; }
  void sum(std::span<float> /*values*/) override { senders.push_back(std::this_thread::get_id()); }
  void sum(std::span<double> /*values*/) override {}
  void broadcast(std::span<std::byte> /*bytes*/) override {}

  int own_rank;
  std::vector<std::thread::id> senders;
};

TEST_CASE("a rank weighs the gradient of a mean by its share, and that of a sum not at all", "[parallel]") {
  const auto gradients = [](int rank, BatchLoss loss) {
    const Symbol products = broadcast_mul(variable("x"), variable("w"));
    Executor net = symgraph::bind(loss == BatchLoss::mean ? mean(products) : sum(products),
                                  {.inputs = {{"x", {3}}}, .parameters = {{"w", Tensor::full({1}, 1)}}, .train = true});
    Loader batches(Dataset({{"x", Tensor::from<float>({5}, {4, 8, 16, 32, 64})}}), {.batch_size = 4, .shuffle = false});
    QuietPartner ranks(rank);
    const DataParallel parallel(ranks, net, batches, loss);
    std::vector<double> values;
    for (const TensorMap& batch : batches) {
      net.forward(batch);
      net.backward();
      values.push_back(net.gradients().at("w").item());
    }
    return values;
  };
  CHECK(gradients(0, BatchLoss::mean) == std::vector<double>{3, 64});
  CHECK(gradients(1, BatchLoss::mean) == std::vector<double>{12, 0});
  CHECK(gradients(0, BatchLoss::sum) == std::vector<double>{12, 64});
  CHECK(gradients(1, BatchLoss::sum) == std::vector<double>{48, 0});
}

TEST_CASE("full buckets leave on another thread, and each rank draws its own random numbers", "[parallel]") {
  Symbol graph = variable("data");
  for (int layer = 0; layer < 3; ++layer) graph = fully_connected(graph, {.num_hidden = 1024});
  graph = dropout(graph);
  const auto output_of = [&](int rank) {
    Executor net = symgraph::bind(graph, {.inputs = {{"data", {1, features}}}, .train = true});
    initialize(net);
    Loader batches(Dataset({{"data", Tensor::full({2, features}, 1)}}), {.batch_size = 2});
    QuietPartner ranks(rank);
    const DataParallel parallel(ranks, net, batches);
    const Tensor output = net.forward(batches.next().value())[0];
    net.backward();
    REQUIRE(ranks.senders.size() == 3);
    CHECK(ranks.senders[0] != std::this_thread::get_id());
    return output.to_vector<float>();
  };
  CHECK(output_of(0) != output_of(1));
}

TEST_CASE("a gradient is exchanged where the caller has moved it", "[parallel]") {
  Executor net = symgraph::bind(mean(broadcast_mul(variable("x"), variable("w"))),
                                {.inputs = {{"x", {1}}}, .parameters = {{"w", Tensor::full({1}, 1)}}, .train = true});
  Loader batches(Dataset({{"x", Tensor::from<float>({2}, {4, 8})}}), {.batch_size = 2, .shuffle = false});
  QuietPartner ranks(0);
  const DataParallel parallel(ranks, net, batches);
  const Tensor gradient = Tensor::zeros({1});
  net.write_gradient_to("w", gradient);
  net.forward(batches.next().value());
  net.backward();
  CHECK(gradient.item() == 2);
}

TEST_CASE("after a backward that failed halfway, the next is refused rather than given old gradients", "[parallel]") {
  int calls = 0;
  const HostOperator failing_once{.name = "failing_once",
                                  .forward = [](const HostCall& /*call*/) {},
                                  .backward =
                                      [&](const HostCall& /*call*/) {
                                        if (calls++ == 0) throw Error("no luck");
                                      }};
  Executor net = symgraph::bind(failing_once({variable("x") * variable("first")}) * variable("last"),
                                {.inputs = {{"x", {1}}}, .train = true});
  initialize(net, Constant{1});
  Loader batches(Dataset({{"x", Tensor::full({4}, 1)}}), {.batch_size = 2});
  QuietPartner ranks(0);
  const DataParallel parallel(ranks, net, batches);
  net.forward(batches.next().value());
  CHECK_THROWS_WITH(net.backward(), ContainsSubstring("no luck"));
  net.forward(batches.next().value());
  CHECK_THROWS_WITH(net.backward(), ContainsSubstring("out of step"));
}

TEST_CASE("a loader with one thread never has two calls of its reader overlap", "[parallel][fit]") {
  const Dataset arrays(largest_of_three(5));
  std::atomic<int> readers = 0;
  std::atomic<bool> overlapped = false;
  const Dataset slow(arrays.size(), [&](std::span<const int64_t> samples, uint64_t /*seed*/) {
    if (++readers > 1) overlapped = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    --readers;
    return arrays.batch(samples);
  });
  Executor net = symgraph::bind(stateful_classifier(), {.inputs = {{"data", {2, features}}}});
  initialize(net);
  Loader batches(slow, {.batch_size = 4});
  Sgd sgd;
  SECTION("when a rank has no share of a batch") {
    QuietPartner ranks(1);
    fit(net, batches, sgd, {.epochs = 2, .ranks = &ranks});
  }
  SECTION("when a checkpoint looks at the samples of a loader that is under way") {
    batches.next();
    Checkpoint("never saved").track("data", batches);
  }
  CHECK_FALSE(overlapped);
}

}  // namespace
}  // namespace symgraph::testing
