// Each thread is a fiber. `swapcontext` makes a system call, so it only starts them, and `_longjmp` switches.

#undef _FORTIFY_SOURCE  // It forbids a jump to another stack.

#include "tests/stand_in/block.hpp"

#include <setjmp.h>
#include <ucontext.h>

#include <array>
#include <deque>
#include <memory>

#include "tests/stand_in/memory.hpp"

namespace stand_in {
namespace {

struct Fiber {
  using Stack = std::array<std::byte, size_t{256} << 10>;

  std::unique_ptr<Stack> stack = std::make_unique_for_overwrite<Stack>();
  jmp_buf place{};
};

/// One piece of work runs at a time, so there is one of these.
struct Scheduler {
  std::deque<Fiber> fibers;
  jmp_buf place{};
  Entry entry = nullptr;
  const void* parameter = nullptr;
  Thread thread;
  unsigned finished = 0;
};

Scheduler& scheduler() {
  static auto* const instance = new Scheduler;
  return *instance;
}

void yield() {
  if (_setjmp(scheduler().fibers[scheduler().thread.index].place) == 0) _longjmp(scheduler().place, 1);
}

void resume(unsigned index) {
  scheduler().thread.index = index;
  if (_setjmp(scheduler().place) == 0) _longjmp(scheduler().fibers[index].place, 1);
}

[[noreturn]] void serve() {
  for (Scheduler& shared = scheduler();; ++shared.finished) {
    yield();
    shared.entry(shared.parameter, &shared.thread);
  }
}

void add_fiber() {
  scheduler().thread.index = scheduler().fibers.size();
  Fiber::Stack& stack = *scheduler().fibers.emplace_back().stack;
  ucontext_t start{};
  getcontext(&start);
  start.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  makecontext(&start, serve, 0);
  if (_setjmp(scheduler().place) == 0) setcontext(&start);
}

}  // namespace

void run_block(Entry entry, const void* parameter, unsigned block, unsigned threads) {
  Scheduler& shared = scheduler();
  while (shared.fibers.size() < threads) add_fiber();
  shared.entry = entry;
  shared.parameter = parameter;
  shared.thread = {.block = block, .barrier = yield};
  shared.finished = 0;
  while (shared.finished == 0) {
    for (unsigned index = threads; index-- > 0;) resume(index);
  }
  expect(shared.finished == threads, "{} of a block's {} threads left the others at a barrier", shared.finished,
         threads);
}

}  // namespace stand_in
