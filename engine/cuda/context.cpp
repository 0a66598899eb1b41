#include "symgraph/engine/cuda/context.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "symgraph/engine/gpu/gpu.hpp"
#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace cuda {
namespace {

constexpr size_t staging_bytes = size_t{4} << 20;

/// A function of the driver, whose library is not linked so that programs start without it.
template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, CUDA_VERSION, cudaEnableDefault), "reach the driver");
  return reinterpret_cast<Function*>(address);
}

/// The runtime can go back to a device only with `cudaSetDevice`, which would create a context on GPU 0 for a thread
/// that had none.
struct Driver {
  decltype(cuCtxGetCurrent)* get_context = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set_context = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

bool is_on_device(const void* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "look up an address");
  return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
}

bool overlap(const void* a, const void* b, size_t bytes) {
  const auto [low, high] = std::minmax({reinterpret_cast<uintptr_t>(a), reinterpret_cast<uintptr_t>(b)});
  return high - low < bytes;
}

}  // namespace

Context::Scope::Scope(int index) {
  driver().get_context(&previous_);
  check(cudaSetDevice(index), "select the device");
}

Context::Scope::~Scope() { driver().set_context(previous_); }

Context& Context::of(int index) {
  static std::mutex mutex;
  // Never destroyed: at exit the driver may be gone before the last tensor is.
  static auto* const contexts = new std::map<int, Context*>;
  const std::scoped_lock lock(mutex);
  if (!contexts->contains(index)) {
    int count = 0;
    check(cudaGetDeviceCount(&count), "count the GPUs");
    require(index >= 0 && index < count, "there is no gpu({}): this machine has {}", index, count);
    contexts->emplace(index, new Context(index));
  }
  return *contexts->at(index);
}

Context::Context(int device_index) : index(device_index) {
  const Scope scope(index);
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index), "identify the GPU");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index), "identify the GPU");
  architecture = major * 10 + minor;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamDefault), "create a stream");
  check(cudaStreamCreateWithFlags(&capture_stream, cudaStreamNonBlocking), "create a stream");
  cudnn = make_owned(cudnnCreate, cudnnDestroy, "start");
  cublas = make_owned(cublasLtCreate, cublasLtDestroy, "start");
  cudnn_plans.handle = cudnn.get();

  const cudaMemPoolProps properties{.allocType = cudaMemAllocationTypePinned,
                                    .location = {cudaMemLocationTypeDevice, index}};
  check(cudaMemPoolCreate(&pool_, &properties), "create a memory pool");
  // By default, each wait would give freed memory back to the system.
  uint64_t kept_bytes = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes), "create a memory pool");
  for (Staging& staging : staging_) {
    check(cudaHostAlloc(&staging.memory, staging_bytes, cudaHostAllocDefault), "pin memory");
    check(cudaEventCreateWithFlags(&staging.free, cudaEventDisableTiming), "create an event");
  }
}

std::shared_ptr<void> Context::allocate(size_t bytes) {
  const Scope scope(index);
  void* address = nullptr;
  check(cudaMallocFromPoolAsync(&address, std::max<size_t>(bytes, 1), pool_, stream),
        fmt::format("allocate {} bytes", bytes));
  std::shared_ptr<void> memory(address, [this](void* allocated) {
    try {
      const Scope freeing(index);
      check(cudaFreeAsync(allocated, stream), "free memory");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device is broken, or the process is ending.
    }
  });
  check(cudaMemsetAsync(address, 0, bytes, stream), "clear memory");
  return memory;
}

void Context::copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0 || to == from) return;
  const Scope scope(index);
  if (!is_on_device(from)) {
    upload(to, from, bytes);
  } else if (overlap(to, from, bytes)) {  // CUDA leaves that undefined.
    const std::shared_ptr<void> between = allocate(bytes);
    copy(between.get(), from, bytes);
    copy(to, between.get(), bytes);
  } else {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy memory");
    if (!is_on_device(to)) synchronize();
  }
}

void Context::upload(void* to, const void* from, size_t bytes) {
  const std::scoped_lock lock(staging_mutex_);
  for (size_t done = 0; done < bytes; done += staging_bytes) {
    const size_t size = std::min(staging_bytes, bytes - done);
    const Staging& staging = staging_.at(next_staging_++ % staging_.size());
    check(cudaEventSynchronize(staging.free), "wait for a copy");
    std::memcpy(staging.memory, static_cast<const std::byte*>(from) + done, size);
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, staging.memory, size, cudaMemcpyHostToDevice, stream),
          "copy memory");
    check(cudaEventRecord(staging.free, stream), "record an event");
  }
}

void Context::synchronize() const {
  const Scope scope(index);
  check(cudaStreamSynchronize(stream), "finish its work");
}

void Context::wait_until_idle() {
  const Lock lock(*this);  // This wait would spoil a recording.
  check(cudaDeviceSynchronize(), "finish its work");
}

}  // namespace cuda

int gpu_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

Memory& gpu_memory(int index) { return cuda::Context::of(index); }

}  // namespace symgraph
