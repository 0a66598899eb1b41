#include <array>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "symgraph/io/files/file.hpp"
#include "tests/support/read_file.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/train/training_set.hpp"

namespace symgraph::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

struct Setup {
  Symbol graph = stateful_classifier();
  TensorMap data = largest_of_three(50);
  Batching batching{.batch_size = 8};
  uint64_t seed = 3;
  std::string rate = "0.01";
};

/// An explicit loop in which two optimisers each train a part of the network.
struct Run {
  explicit Run(const std::string& path, const Setup& setup = {})
      : net(symgraph::bind(setup.graph, {.inputs = {{"data", {8, features}}}, .train = true, .seed = setup.seed})),
        batches(Dataset(setup.data), setup.batching),
        checkpoint(path) {
    initialize(net);
    checkpoint.track("net", net);
    checkpoint.track("body", adam);
    checkpoint.track("head", sgd);
    checkpoint.track("data", batches);
    checkpoint.track("notes", notes);
    checkpoint.pin("rate", setup.rate);
  }

  void train(int steps) {
    while (steps > 0) {
      const std::optional<TensorMap> batch = batches.next();
      if (!batch) continue;
      net.forward(*batch);
      net.backward();
      adam.step(net);
      sgd.step(net);
      --steps;
    }
  }

  Executor net;
  Loader batches;
  Adam adam{.tuning = {.schedule = CosineDecay{.steps = 20}, .only = {"hidden_*", "norm_*"}}};
  Sgd sgd{.momentum = 0.9, .tuning = {.accumulation = 2, .only = {"scores_*"}}};
  TensorMap notes;
  Checkpoint checkpoint;
};

void check_refused(const std::string& path, const std::string& message, const Setup& setup = {}) {
  Run run(path, setup);
  const TensorMap before = cloned(run.net.parameters());
  CHECK_THROWS_WITH(run.checkpoint.restore(), ContainsSubstring(message) && ContainsSubstring(path));
  CHECK(same_bits(run.net.parameters(), before));
  CHECK(run.adam.state.steps() == 0);
  CHECK(run.batches.position() == DataPosition{});
}

TEST_CASE("a loop resumed after any step ends with the bits of an unbroken one", "[checkpoint]") {
  const TemporaryFolder folder;
  const std::string path = folder / "new/folder/state.npz";
  constexpr int steps = 16;
  Run unbroken(path);
  CHECK_FALSE(unbroken.checkpoint.restore());
  unbroken.train(steps);

  // An epoch has 7 batches.
  for (const int stop : {0, 1, 6, 7, 8, 15}) {
    CAPTURE(stop);
    Run first(path);
    first.train(stop);
    first.notes["best"] = Tensor::full({}, stop);
    first.checkpoint.save();

    Run second(path);
    second.train(2);
    REQUIRE(second.checkpoint.restore());
    CHECK(second.notes.at("best").item() == stop);
    CHECK_FALSE(same_bits(second.net.parameters(), unbroken.net.parameters()));
    second.train(steps - stop);
    CHECK(same_bits(second.net.parameters(), unbroken.net.parameters()));
  }
}

TEST_CASE("a checkpoint keeps the seed that an executor was given later", "[checkpoint]") {
  const TemporaryFolder folder;
  Run first(folder / "state.npz");
  first.net.reseed(UINT64_MAX);
  first.train(2);
  first.checkpoint.save();
  first.train(2);
  Run second(folder / "state.npz");
  REQUIRE(second.checkpoint.restore());
  second.train(2);
  CHECK(same_bits(second.net.parameters(), first.net.parameters()));
}

TEST_CASE("a checkpoint keeps shared parameters once, and namesakes apart", "[checkpoint]") {
  const TemporaryFolder folder;
  const auto bind_with = [](const TensorMap& parameters) {
    return symgraph::bind(variable("x") * variable("w"), {.inputs = {{"x", {1}}}, .parameters = parameters});
  };
  const Tensor student = Tensor::full({1}, 1);
  const Tensor teacher = Tensor::full({1}, 2);
  std::array nets{bind_with({{"w", student}}), bind_with({{"w", student}}), bind_with({{"w", teacher}})};
  Checkpoint checkpoint(folder / "state.npz");
  for (size_t i = 0; i < nets.size(); ++i) checkpoint.track("net" + std::to_string(i), nets[i]);
  CHECK_THROWS_WITH(checkpoint.track("net0", nets[1]), ContainsSubstring("already has part \"net0\""));
  checkpoint.save();

  const TensorMap file = load_tensors(folder / "state.npz");
  CHECK(file.at("w").item() == 1);
  CHECK(std::ranges::count_if(file, [](const auto& entry) { return entry.first.ends_with("/w"); }) == 1);
  student.fill(0);
  teacher.fill(0);
  REQUIRE(checkpoint.restore());
  CHECK(student.item() == 1);
  CHECK(teacher.item() == 2);
}

TEST_CASE("a checkpoint of another run is refused", "[checkpoint]") {
  const TemporaryFolder folder;
  const std::string path = folder / "state.npz";
  Run(path).checkpoint.save();

  check_refused(path, "graph of \"net\"", {.graph = stateful_classifier(17)});
  check_refused(path, "samples of \"data\"", {.data = largest_of_three(50, 2)});
  check_refused(path, "sample count of \"data\": 51 here, but 50 in the checkpoint", {.data = largest_of_three(51)});
  check_refused(path, "batch size of \"data\": 4 here, but 8", {.batching = {.batch_size = 4}});
  check_refused(path, "shuffle of \"data\": false here", {.batching = {.batch_size = 8, .shuffle = false}});
  check_refused(path, "seed of \"net\": 4 here, but 3", {.seed = 4});
  check_refused(path, "rate: 0.02 here, but 0.01", {.rate = "0.02"});
  CHECK_THROWS_WITH(Checkpoint(path).restore(), ContainsSubstring("part \"body\": none here, but an optimiser"));
}

TEST_CASE("a damaged checkpoint is refused", "[checkpoint]") {
  const TemporaryFolder folder;
  const std::string path = folder / "state.npz";
  Run saved(path);
  saved.train(3);
  saved.checkpoint.save();
  const std::string bytes = read_file(path);
  TensorMap file = load_tensors(path);

  SECTION("cut short") {
    for (const size_t length : {size_t{0}, size_t{10}, bytes.size() / 2, bytes.size() - 1}) {
      write_file(path, bytes.substr(0, length));
      check_refused(path, "cannot resume");
    }
  }
  SECTION("with a flipped bit, unless nothing reads that bit") {
    Run run(path);
    int refused = 0;
    for (size_t place = 0; place < bytes.size(); place += bytes.size() / 100) {
      std::string damaged = bytes;
      damaged[place] ^= 1;
      write_file(path, damaged);
      try {
        run.checkpoint.restore();
        CHECK(same_bits(load_tensors(path), file));
      } catch (const Error&) {
        ++refused;
      }
    }
    CHECK(refused > 50);
  }
  SECTION("edited, in a sound archive") {
    file.at("scores_bias").fill(1);
    save_tensors(file, path);
    check_refused(path, "the checksum is wrong");
  }
  SECTION("with a counter out of range, and a checksum to match") {
    const auto check_counter = [&](const std::string& name, int64_t value, const std::string& message) {
      TensorMap edited = cloned(file);
      edited.at("__checkpoint__/parts/" + name).mutable_values<int64_t>()[0] = value;
      edited.erase("__checkpoint__/checksum");
      const std::string sum = checksum(edited);
      edited["__checkpoint__/checksum"] = Tensor::from({std::ssize(sum)}, std::vector<uint8_t>(sum.begin(), sum.end()));
      save_tensors(edited, path);
      check_refused(path, message);
    };
    for (const char* name :
         {"net/steps", "data/epoch", "data/batch", "head/steps", "head/accumulated", "body/steps:hidden_weight"}) {
      CAPTURE(name);
      check_counter(name, -1, "cannot be -1");
      check_counter(name, int64_t{1} << 53, "cannot be 9007199254740992");
    }
    check_counter("data/batch", 8, "no batch 8 in an epoch of 7");
  }
  SECTION("from a later version") {
    file.at("__checkpoint__/version").fill(2);
    save_tensors(file, path);
    check_refused(path, "has version 2, and this symgraph reads version 1");
  }
  SECTION("only weights") {
    save_tensors(saved.net.parameters(), path);
    check_refused(path, "is not a checkpoint");
  }
}

}  // namespace
}  // namespace symgraph::testing
