#pragma once

#include <cuda.h>

#include <array>
#include <mutex>

#include "symgraph/engine/cuda/cudnn_graph.hpp"
#include "symgraph/engine/cuda/status.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph::cuda {

/// One GPU. All executors and copies share its one stream, so a tensor that one of them writes is ready for the next.
class Context final : public Memory {
 public:
  /// Makes the device this thread's for a while, and then puts back what the thread had, which may be nothing.
  class Scope {
   public:
    explicit Scope(int index);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    CUcontext previous_ = nullptr;
  };

  /// A scope that also has the libraries' handles and the capture stream to itself.
  class Lock {
   public:
    explicit Lock(Context& context) : lock_(context.mutex_), scope_(context.index) {}

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
    Scope scope_;
  };

  static Context& of(int index);

  std::shared_ptr<void> allocate(size_t bytes) override;
  void copy(void* to, const void* from, size_t bytes) override;
  void wait_until_idle() override;

  /// Waits for the stream.
  void synchronize() const;

  const int index;
  /// 90 for sm_90.
  int architecture = 0;
  /// It is ordered with CUDA's default stream, which is where other code works unless it chooses otherwise.
  cudaStream_t stream = nullptr;
  /// Steps are recorded here, so that other threads can go on using `stream` and the default one.
  cudaStream_t capture_stream = nullptr;
  std::shared_ptr<cudnnContext> cudnn;
  std::shared_ptr<cublasLtContext> cublas;
  CudnnPlans cudnn_plans;

 private:
  /// Pinned memory, and the event after which the device is done with it.
  struct Staging {
    void* memory = nullptr;
    cudaEvent_t free = nullptr;
  };

  explicit Context(int device_index);
  void upload(void* to, const void* from, size_t bytes);

  std::recursive_mutex mutex_;
  cudaMemPool_t pool_ = nullptr;
  std::mutex staging_mutex_;
  std::array<Staging, 8> staging_;
  size_t next_staging_ = 0;
};

}  // namespace symgraph::cuda
