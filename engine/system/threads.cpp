#include "symgraph/engine/system/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <utility>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "symgraph/engine/system/quota.hpp"

namespace symgraph::host {
namespace {

// A step rounds to nearest, traps on nothing, and flushes denormal operands and results.
#if defined(__x86_64__)
constexpr uint64_t step_mode = 0x9fc0;
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t step_mode = uint64_t{1} << 24;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr uint64_t step_mode = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t /*mode*/) {}
#endif

thread_local StepScope* current_step = nullptr;

void set_mode_of_team(uint64_t mode) {
#pragma omp parallel
  set_float_mode(mode);
}

/// A child has only the thread that forked, and GNU OpenMP would wait for that thread's old team for ever.
/// Parent and child each start a new one when they next need it.
void dismiss_team() { omp_pause_resource_all(omp_pause_soft); }

}  // namespace

int available_threads() {
  static const std::optional<int> quota = cpu_quota("/");
  return std::min(omp_get_max_threads(), quota.value_or(omp_get_max_threads()));
}

ThreadScope::ThreadScope(int threads) : previous_(omp_get_max_threads()) {
  [[maybe_unused]] static const int registered = pthread_atfork(dismiss_team, nullptr, nullptr);
  omp_set_num_threads(threads);
}

ThreadScope::~ThreadScope() { omp_set_num_threads(previous_); }

StepScope::StepScope()
    : outer_(std::exchange(current_step, this)),
      callers_mode_(float_mode()),
      teams_mode_(outer_ != nullptr ? outer_->teams_mode_ : callers_mode_) {
  set_float_mode(step_mode);
}

StepScope::~StepScope() {
  if (is_extended_) set_mode_of_team(teams_mode_);
  set_float_mode(callers_mode_);
  if (outer_ != nullptr && outer_->is_extended_) set_mode_of_team(step_mode);
  current_step = outer_;
}

void StepScope::extend_to_team() {
  if (current_step == nullptr || omp_get_max_threads() == 1 || omp_in_parallel() != 0) return;
  if (!std::exchange(current_step->is_extended_, true)) set_mode_of_team(step_mode);
}

void run_on_team(int workers, const std::function<void(int worker)>& work) {
  // Setting the mode within the region costs no second barrier. A worker cannot put back its own old mode, since one
  // that has just started inherits the step's.
  const uint64_t during = float_mode();
  const uint64_t after = current_step == nullptr || current_step->is_extended_ ? during : current_step->teams_mode_;
#pragma omp parallel
  {
    set_float_mode(during);
    for (int worker = omp_get_thread_num(); worker < workers; worker += omp_get_num_threads()) work(worker);
    if (omp_get_thread_num() != 0) set_float_mode(after);
  }
}

}  // namespace symgraph::host
