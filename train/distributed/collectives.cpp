#include "symgraph/train/distributed/collectives.hpp"

namespace symgraph {
namespace {

struct Alone final : Communicator {
  int rank() const override { return 0; }
  int ranks() const override { return 1; }
  int ranks_sharing_cores() const override { return 1; }
  void sum(std::span<float> /*values*/) override {}
  void sum(std::span<double> /*values*/) override {}
  void broadcast(std::span<std::byte> /*bytes*/) override {}
};

}  // namespace

Communicator& or_alone(Communicator* ranks) {
  static Alone alone;
  return ranks != nullptr ? *ranks : alone;
}

bool any_rank(Communicator& ranks, bool vote) {
  double votes = vote ? 1 : 0;
  ranks.sum(std::span(&votes, 1));
  return votes > 0;
}

std::string from_first_rank(Communicator& ranks, std::string_view text) {
  uint64_t length = text.size();
  ranks.broadcast(std::as_writable_bytes(std::span(&length, 1)));
  std::string first(text);
  first.resize(length);
  ranks.broadcast(std::as_writable_bytes(std::span(first)));
  return first;
}

void copy_from_first_rank(Communicator& ranks, const Tensor& tensor) {
  if (ranks.ranks() == 1) return;
  // Through a copy, so that rank 0's tensor does not count as written.
  const Tensor staged = tensor.to(cpu()).clone();
  ranks.broadcast({static_cast<std::byte*>(staged.mutable_data()), staged.bytes()});
  if (ranks.rank() != 0) tensor.copy_from(staged);
}

}  // namespace symgraph
