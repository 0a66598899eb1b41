#include "symgraph/engine/interrupt.hpp"

#include <atomic>
#include <chrono>

#include "symgraph/engine/system/poll.hpp"

namespace symgraph {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  constexpr unsigned polls_per_clock_reading = 64;
  constexpr std::chrono::milliseconds period(50);
  thread_local unsigned polls = 0;
  thread_local std::chrono::steady_clock::time_point due;
  void (*const check)() = interrupt_check;
  if (check == nullptr || ++polls % polls_per_clock_reading != 0) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < due) return;
  due = now + period;
  check();
}

}  // namespace symgraph
