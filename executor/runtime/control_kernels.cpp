#include "symgraph/executor/runtime/control_kernels.hpp"

#include <algorithm>
#include <memory>

#include "symgraph/engine/system/poll.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph {
namespace {

/// On a GPU this waits for all work so far.
template <class T>
T read_cell(Device device, const void* cell) {
  T value{};
  memory_of(device).copy(&value, cell, sizeof(T));
  return value;
}

void* offset_by(void* start, int64_t bytes) { return static_cast<std::byte*>(start) + bytes; }

/// One call of a loop's kernel.
class LoopRun {
 public:
  LoopRun(const CompiledLoop& loop, const Call& call)
      : loop_(&loop),
        reads_(call.operands),
        states_(reads_ + loop.inputs + (loop.spec.is_limited ? 2 : 1)),
        stacks_(states_ + loop.spec.states),
        spares_(stacks_ + loop.stack_strides.size()),
        cells_(spares_ + loop.spec.states),
        inputs_(reads_, reads_ + loop.inputs + 1),
        outputs_(states_, spares_),
        body_{inputs_.data(), outputs_.data(), call.scratch, &call.stream},
        condition_{inputs_.data(), cells_ + condition_cell,
                   offset_by(call.scratch, static_cast<int64_t>(loop.body.arena_bytes())), &call.stream},
        advance_{&inputs_.back(), cells_ + key_cell,
                 offset_by(condition_.arena, static_cast<int64_t>(loop.condition ? loop.condition->arena_bytes() : 0)),
                 &call.stream} {}

  void run() {
    const LoopSpec& spec = loop_->spec;
    const int64_t most = spec.is_limited ? read_cell<int64_t>(loop_->device, reads_[loop_->inputs + 1]) : spec.turns;
    if (loop_->condition) loop_->condition->start(condition_);
    int64_t turn = 0;
    for (; turn < most; ++turn) {
      poll_interrupt();
      point_at(spec.reverse ? most - 1 - turn : turn);
      if (!goes_on()) break;
      if (turn == 0) loop_->body.start(body_);
      // The last turn that may run writes the states themselves.
      take_turn((most - turn) % 2 == 1 ? states_ : spares_);
    }
    if (turn == 0 || (most - turn) % 2 == 1) {
      Routine::Frame frame{inputs_.data(), states_, advance_.arena, body_.stream};
      loop_->copy.run(frame);
    }
    if (loop_->condition) memory_of(loop_->device).copy(cells_[turns_cell], &turn, sizeof(turn));
  }

 private:
  static constexpr size_t key_cell = 0;
  static constexpr size_t condition_cell = 1;
  static constexpr size_t turns_cell = 2;

  void point_at(int64_t item) {
    const size_t first = loop_->spec.states;
    for (size_t i = 0; i < loop_->item_strides.size(); ++i)
      inputs_[first + i] = offset_by(reads_[first + i], item * loop_->item_strides[i]);
    for (size_t i = 0; i < loop_->stack_strides.size(); ++i)
      outputs_[first + i] = offset_by(stacks_[i], item * loop_->stack_strides[i]);
  }

  bool goes_on() {
    if (!loop_->condition) return true;
    loop_->condition->run(condition_);
    return read_cell<uint8_t>(loop_->device, cells_[condition_cell]) != 0;
  }

  void take_turn(void* const* next_states) {
    std::copy_n(next_states, loop_->spec.states, outputs_.begin());
    loop_->body.run(body_);
    std::copy_n(next_states, loop_->spec.states, inputs_.begin());
    if (loop_->advance.launches() == 0) return;
    loop_->advance.run(advance_);
    inputs_.back() = cells_[key_cell];
  }

  const CompiledLoop* loop_;
  void* const* reads_;
  void* const* states_;
  void* const* stacks_;
  void* const* spares_;
  void* const* cells_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  Routine::Frame body_;
  Routine::Frame condition_;
  Routine::Frame advance_;
};

}  // namespace

Kernel loop_kernel(CompiledLoop loop) {
  // A GPU's recording holds every launch of every turn.
  constexpr double most_recorded = 1 << 16;
  const auto launches = static_cast<double>(loop.spec.turns) * static_cast<double>(loop.body.launches());
  Kernel kernel{
      .name = "loop of " + std::to_string(loop.body.launches()) + " launches",
      .scratch_bytes = loop.body.arena_bytes() + std::max(loop.copy.arena_bytes(), loop.advance.arena_bytes()),
      .waits = loop.condition || loop.spec.is_limited || launches > most_recorded};
  loop.body.account(kernel, loop.spec.turns);
  if (loop.condition) {
    kernel.scratch_bytes += loop.condition->arena_bytes();
    loop.condition->account(kernel, loop.spec.turns);
  }
  kernel.run = [shared = std::make_shared<const CompiledLoop>(std::move(loop))](const Call& call) {
    LoopRun(*shared, call).run();
  };
  return kernel;
}

Kernel branch_kernel(Routine first, Routine second, size_t operands, Device device) {
  Kernel kernel{.name = "branch", .scratch_bytes = std::max(first.arena_bytes(), second.arena_bytes()), .waits = true};
  first.account(kernel, 1);
  second.account(kernel, 1);
  const auto sides = std::make_shared<const std::pair<Routine, Routine>>(std::move(first), std::move(second));
  kernel.run = [sides, operands, device](const Call& call) {
    Routine::Frame frame{call.operands, call.operands + operands + 2, call.scratch, &call.stream};
    (read_cell<uint8_t>(device, call.operands[operands + 1]) != 0 ? sides->first : sides->second).run(frame);
  };
  return kernel;
}

}  // namespace symgraph
