#include <fmt/format.h>

#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/cli/training_workspace.hpp"
#include "tests/support/read_file.hpp"

namespace symgraph::testing::cli {
namespace {

using Catch::Approx;

/// An epoch has 13 batches.
std::string train(const std::string& more) {
  return "train net.json --data train.npz --batch-size 16 --optimizer adam --lr 0.02 --threads 1 " + more;
}

TEST_CASE_METHOD(TrainingWorkspace, "train follows SGD with momentum on the mean gradient", "[cli][fit]") {
  put_graph("line.json",
            linear_regression_output(
                {fully_connected(variable("data"), {.num_hidden = 1, .no_bias = true}, "fc"), variable("label")}));
  put("line.npz",
      {{"data", Tensor::from<double>({3, 1}, {1, 3, 2})}, {"label", Tensor::from<int64_t>({3}, {2, 4, 1})}});
  put("start.npz", {{"fc_weight", Tensor::from<float>({1, 1}, {1})}});
  const std::string out = succeeds(
      "train line.json --data line.npz --params start.npz --out w.params --epochs 1 --batch-size 2 --optimizer sgd "
      "--lr 0.1 --momentum 0.5 --no-shuffle --json");
  // The errors are -1 and -1, so the gradient is -2 and the weight 1.2. Then the error is 1.4, and the gradient 2.8.
  CHECK(get("w.params").at("fc_weight").item() == Approx(1.2 - 0.1 * (0.5 * -2 + 2.8)));
  CHECK(by_epoch(out, "loss").at(0) == Approx((1 + 1 + 1.4 * 1.4) / 2 / 3));
  CHECK(nlohmann::json::parse(out)["epochs"][0].at("val_accuracy").is_null());
}

TEST_CASE_METHOD(TrainingWorkspace, "train learns with each optimiser, and its weights run", "[cli][fit]") {
  const std::string optimizer = GENERATE("sgd --momentum 0.9 --nesterov", "adam", "adamw --clip-norm 1", "rmsprop");
  const std::string out = succeeds(
      "train net.json --data train.npz --val val.npz --out w.params --epochs 8 --batch-size 16 --lr 0.02 --json "
      "--optimizer " +
      optimizer);
  REQUIRE(by_epoch(out, "seconds").size() == 8);
  const double accuracy = by_epoch(out, "val_accuracy").back();
  CHECK(accuracy > 0.75);

  succeeds("run net.json --params w.params --inputs val.npz --out p.npz");
  const std::vector<float> predictions = get("p.npz").at("output0").to_vector<float>();
  double hits = 0;
  auto row = predictions.begin();
  for (const int64_t label : get("val.npz").at("label").to_vector<int64_t>()) {
    hits += std::max_element(row, row + 3) - row == label ? 1 : 0;
    row += 3;
  }
  CHECK(accuracy == Approx(hits / 41));
}

TEST_CASE_METHOD(TrainingWorkspace, "train survives kill -9 at any moment", "[cli][checkpoint]") {
  // Saving after every step puts most kills in the middle of a write.
  const std::string killed =
      "symgraph " + train("--epochs 100000 --out w.npz --checkpoint run --checkpoint-seconds 0 --resume");
  int64_t steps = 0;
  for (const char* delay : {"0", "0.001", "0.002", "0.003", "0.005", "0.008", "0.013", "0.021"}) {
    const ProgramResult result = run_program(
        folder, fmt::format("{}{} & {}sleep {}; kill -9 $!; wait $!", remember, killed, await_checkpoint, delay));
    REQUIRE(result.status == 128 + 9);
    CHECK(steps_saved() >= steps);
    steps = steps_saved();
  }
  CHECK_FALSE(std::filesystem::exists(folder / "w.npz"));

  const std::string rest = fmt::format("--json --epochs {} ", steps / 13 + 2);
  const std::string resumed = succeeds(train(rest + "--out w.npz --checkpoint run --resume"));
  const std::string unbroken = succeeds(train(rest + "--out unbroken.npz"));
  CHECK(same_bits(get("w.npz"), get("unbroken.npz")));
  CHECK(by_epoch(resumed, "loss") == by_epoch(unbroken, "loss"));
  CHECK(run_program(folder, "ls -A run").out == "checkpoint.npz\n");
}

TEST_CASE_METHOD(TrainingWorkspace, "train saves and exits on Ctrl-C", "[cli][checkpoint]") {
  const std::string signal = GENERATE("INT", "TERM");
  const ProgramResult result = run_program(
      folder, fmt::format("{}symgraph {} & {}kill -{} $!; wait $!", remember,
                          train("--epochs 100000 --out w.npz --checkpoint run --json"), await_checkpoint, signal));
  REQUIRE(result.status == 0);
  CHECK_THAT(result.err, ContainsSubstring("--resume goes on from there"));
  CHECK(nlohmann::json::parse(result.out).at("interrupted") == true);
  succeeds("convert run/checkpoint.npz saved.npz --graph net.json");
  CHECK(same_bits(get("w.npz"), get("saved.npz")));

  const std::string rest = fmt::format("--epochs {} ", steps_saved() / 13 + 2);
  succeeds(train(rest + "--out w.npz --checkpoint run --resume"));
  succeeds(train(rest + "--out unbroken.npz"));
  CHECK(same_bits(get("w.npz"), get("unbroken.npz")));
}

TEST_CASE_METHOD(TrainingWorkspace, "train that is stopped before its first step keeps the old weights", "[cli]") {
  write_file(folder / "w.npz", "old");
  // The command waits at the pipe, by when it handles signals.
  const ProgramResult result = run_program(
      folder, fmt::format("mkfifo pipe; symgraph {} & exec 3>pipe; kill $!; cat val.npz >&3; exec 3>&-; wait $!",
                          train("--epochs 1 --out w.npz --val pipe")));
  CHECK(result.status == 0);
  CHECK_THAT(result.err, ContainsSubstring("stopped before the first step"));
  CHECK(read_file(folder / "w.npz") == "old");
}

TEST_CASE_METHOD(TrainingWorkspace, "train warns of an input that the data lacks", "[cli][fit]") {
  put_graph("net.json", make_loss(square(fully_connected(variable("data"), {.num_hidden = 1}) - variable("target"))));
  const ProgramResult result = run_program(folder, "symgraph " + train("--epochs 1 --out w.npz --drop-last"));
  CHECK_THAT(result.err, ContainsSubstring("trained as weights: \"target\"\n"));
}

TEST_CASE_METHOD(TrainingWorkspace, "a checkpoint that cannot be written leaves the last one", "[cli][checkpoint]") {
  const std::string resume = train("--epochs 3 --out w.npz --checkpoint run --resume");
  succeeds(train("--epochs 1 --out w.npz --checkpoint run"));
  const std::string saved = read_file(folder / "run/checkpoint.npz");

  // A limit on the size of files fails a write part of the way through, as a full disk does.
  const ProgramResult result = run_program(folder, "ulimit -f 4; symgraph " + resume);
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("cannot write \"run/checkpoint.npz\""));
  CHECK(read_file(folder / "run/checkpoint.npz") == saved);
  CHECK(run_program(folder, "ls -A run").out == "checkpoint.npz\n");

  CHECK_THAT(succeeds(resume), ContainsSubstring("epoch 3: loss") && !ContainsSubstring("epoch 1:"));
  succeeds(train("--epochs 3 --out unbroken.npz"));
  CHECK(same_bits(get("w.npz"), get("unbroken.npz")));
}

TEST_CASE_METHOD(TrainingWorkspace, "train refuses to resume another run", "[cli][checkpoint]") {
  const std::string resume = train("--epochs 2 --out more.npz --checkpoint run --resume ");
  succeeds(train("--epochs 1 --out run/w.npz --checkpoint run"));
  fails(1, train("--epochs 1 --out more.npz --checkpoint run"), "there is already a checkpoint in \"run\"");
  fails(1, resume + "--momentum 0.5", "--momentum: 0.5 here, but 0.9 in the checkpoint");
  fails(1, resume + "--seed 1", "seed of \"data\": 1 here, but 0");
  fails(1, resume + "--no-shuffle", "shuffle of \"data\"");

  const TensorMap data = get("train.npz");
  data.at("data").slice(202, 203).fill(0);
  put("train.npz", data);
  fails(1, resume, "--data: crc32");
  put_graph("net.json", stateful_classifier(8));
  fails(1, resume, "graph of \"net\"");
  write_file(folder / "run/checkpoint.npz", read_file(folder / "run/checkpoint.npz").substr(0, 999));
  fails(1, resume, "cannot resume from \"run/checkpoint.npz\"");
}

TEST_CASE_METHOD(TrainingWorkspace, "train refuses bad input before it starts", "[cli][fit]") {
  const std::string usual = train("--epochs 1 --out w.npz ");
  fails(2, usual + "--resume", "--checkpoint");
  fails(2, usual + "--momentum nan", "nan is not at least 0 and below 1");
  fails(2, usual + "--nesterov", "--nesterov is for --optimizer sgd");
  fails(2, train("--out w.npz"), "--epochs is required");
  fails(1, train("--epochs 1 --out w.txt"), "must end with .params");
  fails(1, train("--epochs 1 --out nowhere/w.npz"), "cannot write \"nowhere/w.npz\"");
  fails(2, usual + "--clip-norm ''", "the number is empty");
  fails(2, train("--epochs 1 --out train.npz"), "named twice");
  fails(2, train("--epochs 1 --out run/checkpoint.npz --checkpoint run/"), "named twice");
  write_file(folder / "best.npz", "old");
  std::filesystem::permissions(folder / "best.npz", std::filesystem::perms::owner_read);
  fails(1, train("--epochs 1 --out best.npz"), "it is read-only");
  fails(1, usual + "--checkpoint net.json", "cannot write \"net.json/checkpoint.npz\"");

  const TensorMap data = get("train.npz");
  put("val.npz", {{"data", Tensor::zeros({2, 5})}, {"label", Tensor::zeros({2})}});
  fails(1, usual + "--val val.npz", "in the validation data");
  put("train.npz", {{"data", data.at("data")}});
  fails(1, usual, "no array for the input \"label\"");
  put("train.npz", {{"images", data.at("data")}, {"label", data.at("label")}});
  fails(1, usual, "not \"images\"");
  put("train.npz", {{"data", data.at("data")}, {"label", data.at("label").slice(0, 5)}});
  fails(1, usual, "in \"train.npz\"");
}

}  // namespace
}  // namespace symgraph::testing::cli
