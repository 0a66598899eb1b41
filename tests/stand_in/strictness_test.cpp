// A stand-in that allowed everything would prove nothing.

#include <cuda_runtime_api.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "symgraph/engine/cuda/context.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

bool ends_the_process(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    for (const int number : {SIGSEGV, SIGABRT}) signal(number, SIG_DFL);
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status);
}

TEST_CASE("device memory faults when the host touches it, and after it is freed", "[stand-in]") {
  sg::cuda::Context& context = sg::cuda::Context::of(0);
  std::shared_ptr<void> memory = context.allocate(100);
  void* address = memory.get();
  const auto clear = [&](size_t bytes) {
    cudaMemsetAsync(address, 0, bytes, context.stream);
    context.synchronize();
  };
  CHECK_FALSE(ends_the_process([&] { clear(100); }));
  CHECK(ends_the_process([&] { clear(101); }));
  CHECK(ends_the_process([&] { *static_cast<volatile char*>(address) = 1; }));
  memory.reset();
  CHECK(ends_the_process([&] { clear(100); }));
}

TEST_CASE("a copy to the host happens only when something waits", "[stand-in]") {
  sg::cuda::Context& context = sg::cuda::Context::of(0);
  const std::shared_ptr<void> zero = context.allocate(sizeof(int));
  int value = 7;
  CHECK(cudaMemcpyAsync(&value, zero.get(), sizeof(value), cudaMemcpyDefault, context.stream) == cudaSuccess);
  CHECK(value == 7);
  context.synchronize();
  CHECK(value == 0);
}

TEST_CASE("waiting while a stream is capturing is refused, and spoils the graph", "[stand-in]") {
  cudaStream_t stream = sg::cuda::Context::of(0).capture_stream;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed) == cudaSuccess);
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed) == cudaErrorIllegalState);
  CHECK(cudaDeviceSynchronize() == cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated);
}

}  // namespace
}  // namespace testing
