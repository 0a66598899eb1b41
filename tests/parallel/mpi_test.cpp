#include <fmt/format.h>
#include <unistd.h>

#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/cli/training_workspace.hpp"
#include "tests/support/array.hpp"

namespace symgraph::testing::cli {
namespace {

/// Shared memory only, on any number of cores. A job that hangs ends with the status 124.
std::string mpirun(int ranks) {
  return fmt::format(
      "timeout -k 5 120 '{}' {} --oversubscribe --bind-to none --mca pml ob1 --mca btl "
      "self,sm -n {} ",
      SYMGRAPH_MPIRUN, geteuid() == 0 ? "--allow-run-as-root" : "", ranks);
}

std::string train(const std::string& more) {
  return "symgraph train net.json --data train.npz --optimizer sgd --lr 0.05 --momentum 0.9 --threads 1 " + more;
}

struct Job : TrainingWorkspace {
  /// Returns standard output.
  std::string completes(const std::string& command) const {
    const ProgramResult result = run_program(folder, command);
    CAPTURE(command, result.err);
    REQUIRE(result.status == 0);
    return result.out;
  }

  void check_fails(const std::string& command, const std::string& message) const {
    const ProgramResult result = run_program(folder, command);
    CAPTURE(command);
    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring(message));
  }

  void check_close(const std::string& got, const std::string& wanted) const {
    const TensorMap weights = get(got);
    for (const auto& [name, weight] : get(wanted)) {
      CAPTURE(name);
      CHECK(::testing::difference(weights.at(name), weight) < 1e-4);
    }
  }

  void check_ranks_match_one_process(int ranks, const std::string& options) const {
    const std::string alone = completes(train(options + " --val val.npz --json --out alone.npz"));
    const std::string together = completes(mpirun(ranks) + train(options + " --val val.npz --json --out together.npz"));
    check_close("together.npz", "alone.npz");
    for (const char* member : {"loss", "val_loss", "val_accuracy"}) {
      CHECK(by_epoch(together, member).back() == Catch::Approx(by_epoch(alone, member).back()).margin(1e-4));
    }
  }
};

/// Layers of that width, then scores.
Symbol perceptron(int layers, int64_t width) {
  Symbol x = variable("data");
  for (int i = 0; i < layers; ++i) x = tanh(fully_connected(x, {.num_hidden = width}));
  return fully_connected(x, {.num_hidden = 3});
}

TEST_CASE_METHOD(Job, "ranks match one process on the same global batch", "[mpi]") {
  // Of 203 samples, batches of 101 have uneven shares and then an empty one; batches of 20 end with 3 samples.
  const auto [ranks, batch_size] = GENERATE(std::pair(2, 20), std::pair(2, 101), std::pair(3, 67));
  CAPTURE(ranks, batch_size);
  put_graph("net.json", softmax_output({perceptron(1, 16), variable("label")}));
  check_ranks_match_one_process(ranks, fmt::format("--epochs 3 --batch-size {}", batch_size));
}

TEST_CASE_METHOD(Job, "ranks match one process when their shares ignore different numbers of labels", "[mpi]") {
  const SoftmaxOutput layer{.ignore_label = 0, .use_ignore = true, .normalization = LossNormalization::valid};
  const Symbol scores = perceptron(1, 16);
  const Symbol label = variable("label");
  put_graph("net.json", group({softmax_output({scores, label}, layer), make_loss(square(scores) / 10),
                               cross_entropy(scores, label, ClassLoss{.ignore_label = 1})}));
  check_ranks_match_one_process(2, "--epochs 2 --batch-size 6 --clip-norm 0.5");
}

TEST_CASE_METHOD(Job, "ranks match one process when the gradients fill several buckets", "[mpi]") {
  put_graph("net.json", cross_entropy(perceptron(4, 1030), variable("label")));
  check_ranks_match_one_process(2, "--epochs 1 --batch-size 101 --clip-norm 1");
}

TEST_CASE_METHOD(Job, "ranks start from the weights of rank 0, which alone writes", "[mpi]") {
  put_graph("net.json", softmax_output({perceptron(1, 16), variable("label")}));
  completes(train("--epochs 0 --batch-size 20 --seed 1 --out first.npz"));
  completes(train("--epochs 0 --batch-size 20 --seed 2 --out second.npz"));
  const std::string command = train("--epochs 1 --batch-size 20 ");
  completes(command + "--params first.npz --out alone.npz");
  completes(mpirun(1) + command + "--params first.npz --out together.npz --checkpoint run : -n 1 " + command +
            "--params second.npz --out other.npz --checkpoint elsewhere");
  check_close("together.npz", "alone.npz");
  CHECK(steps_saved() == 11);
  CHECK_FALSE(std::filesystem::exists(folder / "other.npz"));
  CHECK_FALSE(std::filesystem::exists(folder / "elsewhere"));
}

TEST_CASE_METHOD(Job, "one line makes an explicit loop data-parallel", "[mpi]") {
  completes(mpirun(1) + "data-parallel alone.npz");
  completes(mpirun(2) + "data-parallel together.npz");
  check_close("together.npz", "alone.npz");
}

TEST_CASE_METHOD(Job, "a signal to one rank ends the job, which then resumes to the same bits", "[mpi][checkpoint]") {
  const auto [rank, signal] = GENERATE(std::pair(0, "KILL"), std::pair(1, "KILL"), std::pair(1, "INT"));
  CAPTURE(rank, signal);
  const std::string options = "--batch-size 101 --val val.npz ";
  write_file(folder / "rank.sh", "echo $$ >pid$OMPI_COMM_WORLD_RANK; exec \"$@\"");
  const std::string endless = mpirun(2) + "sh rank.sh " +
                              train(options + "--epochs 1000000 --out w.npz --checkpoint run --checkpoint-seconds 0");
  const int status = run_program(folder, fmt::format("{}{} & {}sleep 0.05; kill -{} $(cat pid{}); wait $!", remember,
                                                     endless, await_checkpoint, signal, rank))
                         .status;
  CHECK(status == (std::string_view(signal) == "KILL" ? 128 + 9 : 0));

  const std::string rest = options + fmt::format("--epochs {} ", steps_saved() / 3 + 2);
  completes(mpirun(2) + train(rest + "--out w.npz --checkpoint run --resume"));
  completes(mpirun(2) + train(rest + "--out unbroken.npz"));
  CHECK(same_bits(get("w.npz"), get("unbroken.npz")));
}

TEST_CASE_METHOD(Job, "a rank that fails or disagrees ends the job with an error", "[mpi]") {
  const std::string first = mpirun(1) + train("--epochs 2 --batch-size 20 --out w.npz") + " : -n 1 ";
  check_fails(first + train("--epochs 2 --batch-size 20 --out w.npz --params absent.npz"), "absent.npz");
  check_fails(first + train("--epochs 2 --batch-size 20 --out w.npz --seed 1"), "seed: 1 here, but 0 in rank 0");
  check_fails(first + train("--epochs 1 --batch-size 20 --out w.npz"), "is out of step");
  check_fails(mpirun(2) + train("--epochs 1 --batch-size 1 --out w.npz"), "cannot be shared among 2 ranks");
  CHECK_FALSE(std::filesystem::exists(folder / "w.npz"));
}

TEST_CASE_METHOD(Job, "without mpirun the command does not load MPI", "[mpi]") {
  const ProgramResult result = run_program(folder, "LD_DEBUG=files " + train("--epochs 1 --batch-size 20 --out w.npz"));
  CHECK(result.status == 0);
  CHECK_THAT(result.err, ContainsSubstring("libsymgraph_dnnl") && !ContainsSubstring("libmpi"));
}

}  // namespace
}  // namespace symgraph::testing::cli
