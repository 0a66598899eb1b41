#include "symgraph/engine/cuda/status.hpp"

#include "symgraph/engine/system/fail.hpp"

namespace symgraph::cuda {

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that a later call does not report it again.
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    fail("no NVIDIA driver for CUDA {} was found; install or update the driver, or use the CPU", CUDART_VERSION / 1000);
  }
  require(status != cudaErrorNoDevice, "no GPU was found; check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use the CPU");
  require(status != cudaErrorMemoryAllocation,
          "the GPU is out of memory: cannot {}; use a smaller batch, or free other tensors", action);
  fail("CUDA could not {}: {}", action, cudaGetErrorString(status));
}

void check(cudnnStatus_t status, std::string_view action) {
  if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN could not {}: {}", action, cudnnGetErrorString(status));
}

void check(cublasStatus_t status, std::string_view action) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt could not {}: {}", action, cublasLtGetStatusString(status));
}

}  // namespace symgraph::cuda
