// The runtime's devices, contexts and memory.

#include <cuda.h>

#include <array>
#include <cstring>
#include <string_view>

#include "tests/stand_in/stand_in.hpp"
#include "tests/stand_in/streams.hpp"

struct CUctx_st {
  int device = 0;
};

struct CUmemPoolHandle_st {
  int device = 0;
};

namespace stand_in {
namespace {

std::array<CUctx_st, devices> contexts{{{0}, {1}}};
thread_local CUcontext current = nullptr;

CUresult get_context(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

}  // namespace

int current_device() {
  if (current == nullptr) cudaSetDevice(0);
  return current->device;
}

}  // namespace stand_in

using namespace stand_in;

cudaError_t cudaGetDeviceCount(int* count) {
  *count = devices;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= devices) return cudaErrorInvalidDevice;
  current = &contexts.at(device);
  counts.contexts |= 1 << device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  expect(attribute == cudaDevAttrComputeCapabilityMajor || attribute == cudaDevAttrComputeCapabilityMinor,
         "device attribute {} is not modelled", fmt::underlying(attribute));
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? 9 : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  cudaDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device);
  return cudaDeviceGetAttribute(&properties->minor, cudaDevAttrComputeCapabilityMinor, device);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const bool gets = name == std::string_view("cuCtxGetCurrent");
  expect(gets || name == std::string_view("cuCtxSetCurrent"), "{} is not modelled", name);
  *function = gets ? reinterpret_cast<void*>(get_context) : reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t status) {
  thread_local std::string text;
  text = fmt::format("the stand-in's cudaError_t {}", fmt::underlying(status));
  return text.c_str();
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr attribute, void* /*value*/) {
  return attribute == cudaMemPoolAttrReleaseThreshold ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  current_device();
  if (!may_allocate()) return cudaErrorMemoryAllocation;
  *address = ::operator new(bytes);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  expect(!is_capturing(stream), "a graph that allocates is not modelled");
  current_device();
  *address = allocate(pool->device, bytes);
  return *address != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  expect(!is_capturing(stream), "a graph may not free memory that it did not allocate");
  return enqueue(stream, [address](Access&) { release(address); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const std::optional<int> device = device_of(address);
  *attributes = {.type = device ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered, .device = device.value_or(-2)};
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=](Access& access) {
    access.open(address, bytes);
    std::memset(address, value, bytes);
  });
}

/// The host's memory too is read or written only when the copy runs, which is all that CUDA promises.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  const std::optional<int> source = device_of(from);
  const std::optional<int> target = device_of(to);
  expect(kind == cudaMemcpyDefault || (kind == cudaMemcpyHostToDevice && !source && target),
         "a copy's direction is not that of its addresses");
  const auto* read = static_cast<const std::byte*>(from);
  auto* written = static_cast<std::byte*>(to);
  expect(read + bytes <= written || written + bytes <= read, "the two sides of a copy overlap");
  return enqueue(stream, [=](Access&) {
    Access reading(source.value_or(0));
    Access writing(target.value_or(0));
    if (source) reading.open(from, bytes);
    if (target) writing.open(to, bytes);
    std::memcpy(to, from, bytes);
  });
}
