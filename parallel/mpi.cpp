// Nothing here uses a symbol of the library, so that the command can load this module only when it needs it.

#include "symgraph/parallel/mpi.hpp"

#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "symgraph/engine/error.hpp"

namespace symgraph {
namespace {

using namespace std::chrono_literals;

enum class Operation : uint8_t { leave, sum_floats, sum_doubles, broadcast };

/// MPI counts in ints.
constexpr size_t most_at_once = size_t{1} << 30;

/// MPI's own waiting spins, and would take a core from backward, or from the rank that is late.
void wait_politely(MPI_Request& request) {
  const auto spin_until = std::chrono::steady_clock::now() + 500us;
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
    if (std::chrono::steady_clock::now() < spin_until) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(100us);
    }
  }
}

int count_ranks_sharing_cores(MPI_Comm world) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int neighbours = 0;
  MPI_Comm_size(machine, &neighbours);
  cpu_set_t mine{};
  sched_getaffinity(0, sizeof mine, &mine);
  std::vector<cpu_set_t> all(neighbours);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, machine);
  MPI_Comm_free(&machine);
  const auto overlaps = [&](cpu_set_t cores) {
    CPU_AND(&cores, &cores, &mine);
    return CPU_COUNT(&cores) > 0;
  };
  return std::max(static_cast<int>(std::ranges::count_if(all, overlaps)), 1);
}

/// MPI's errors are fatal to the job, as they are by default.
class Mpi final : public Communicator {
 public:
  Mpi() {
    int initialised = 0;
    int threading = 0;
    MPI_Initialized(&initialised);
    if (initialised == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
    MPI_Query_thread(&threading);
    if (threading < MPI_THREAD_SERIALIZED) throw Error("MPI must be initialised with MPI_THREAD_SERIALIZED or more");
    MPI_Comm_dup(MPI_COMM_WORLD, &world_);
    MPI_Comm_rank(world_, &rank_);
    MPI_Comm_size(world_, &ranks_);
    sharing_cores_ = count_ranks_sharing_cores(world_);
    if (initialised == 0) on_exit(leave, this);
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  int ranks_sharing_cores() const override { return sharing_cores_; }

  void sum(std::span<float> values) override { sum_as(Operation::sum_floats, values, MPI_FLOAT); }
  void sum(std::span<double> values) override { sum_as(Operation::sum_doubles, values, MPI_DOUBLE); }
  void broadcast(std::span<std::byte> bytes) override {
    in_pieces(Operation::broadcast, bytes,
              [&](void* first, int count) { MPI_Bcast(first, count, MPI_BYTE, 0, world_); });
  }

 private:
  /// Finalising waits for the other ranks. After a failure it is left out, which tells mpirun to end them.
  static void leave(int status, void* self) {
    const Mpi& mpi = *static_cast<const Mpi*>(self);
    // A forked child is no rank, and the program may have finalised MPI itself.
    int finalised = 0;
    if (getpid() != mpi.process_ || MPI_Finalized(&finalised) != MPI_SUCCESS || finalised != 0) return;
    if (status == EXIT_SUCCESS && mpi.meet(Operation::leave, 0)) MPI_Finalize();
  }

  /// Waits for all the ranks, and tells whether they came to do the same.
  bool meet(Operation operation, size_t count) const {
    const int64_t purpose = static_cast<int64_t>(count) << 8 | static_cast<int64_t>(operation);
    std::array bounds{purpose, -purpose};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, bounds.data(), bounds.size(), MPI_INT64_T, MPI_MAX, world_, &request);
    wait_politely(request);
    return bounds[0] == -bounds[1];
  }

  template <class Element, class Exchange>
  void in_pieces(Operation operation, std::span<Element> values, const Exchange& exchange) const {
    if (!meet(operation, values.size())) {
      throw Error("rank " + std::to_string(rank_) +
                  " is out of step: another rank has left, or is doing something else");
    }
    for (size_t first = 0; first < values.size(); first += most_at_once) {
      exchange(values.data() + first, static_cast<int>(std::min(values.size() - first, most_at_once)));
    }
  }

  template <class Number>
  void sum_as(Operation operation, std::span<Number> values, MPI_Datatype type) const {
    in_pieces(operation, values,
              [&](void* first, int count) { MPI_Allreduce(MPI_IN_PLACE, first, count, type, MPI_SUM, world_); });
  }

  pid_t process_ = getpid();
  MPI_Comm world_ = MPI_COMM_NULL;
  int rank_ = 0;
  int ranks_ = 1;
  int sharing_cores_ = 1;
};

}  // namespace

Communicator& mpi() {
  // Never destroyed, since it is needed when the process exits.
  static Mpi* const world = new Mpi;
  return *world;
}

}  // namespace symgraph

/// What the command looks up.
extern "C" symgraph::Communicator* symgraph_mpi() { return &symgraph::mpi(); }
