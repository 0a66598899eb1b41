#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "python/bindings.hpp"

namespace symgraph::python {
namespace {

std::atomic<int>& calls_under_way() {
  static std::atomic<int> count = 0;
  return count;
}

/// A list without a lock, which a fork could leave held.
struct Pending {
  std::shared_ptr<void> owner;
  Pending* next;
};

std::atomic<Pending*>& pending() {
  static std::atomic<Pending*> first = nullptr;
  return first;
}

void drop_pending() {
  for (Pending* entry = pending().exchange(nullptr); entry != nullptr;) delete std::exchange(entry, entry->next);
}

}  // namespace

void drop_with_gil(std::shared_ptr<void> owner) {
  if (PyGILState_Check() != 0) return;
  auto* entry = new Pending{std::move(owner), pending().load()};
  while (!pending().compare_exchange_weak(entry->next, entry)) {
  }
}

ReleasedGil::ReleasedGil() {
  ++calls_under_way();  // With the GIL, so that none starts after the interpreter has ended.
  state_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  --calls_under_way();
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // An interpreter that is ending unwinds the thread, which would abort the process here.
    for (;;) pause();
  }
  drop_pending();
}

void ReleasedGil::guard_exit() {
  Py_AtExit([] {
    while (calls_under_way() > 0) usleep(1000);
  });
  // A child has none of the threads that were counted.
  pthread_atfork(nullptr, nullptr, [] { calls_under_way() = 0; });
}

}  // namespace symgraph::python
