// A driver's library for the real cuDNN on a machine without a GPU. To plan pooling and normalisation, cuDNN compiles a
// kernel and loads it. This accepts the kernel, and has no device for anything else.

namespace {

constexpr int success = 0;
constexpr int no_device = 100;

int give_handle(const void** handle) {
  *handle = &success;
  return success;
}

}  // namespace

#define RETURNS(status, name) \
  int name() { return status; }

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuLibraryLoadData(const void** library) { return give_handle(library); }
int cuLibraryGetKernel(const void** kernel) { return give_handle(kernel); }
RETURNS(success, cuLibraryUnload)
RETURNS(success, cuKernelSetAttribute)

RETURNS(no_device, cuCtxGetCurrent)
RETURNS(no_device, cuCtxGetLimit)
RETURNS(no_device, cuCtxPopCurrent)
RETURNS(no_device, cuCtxPushCurrent)
RETURNS(no_device, cuDeviceGet)
RETURNS(no_device, cuDeviceGetCount)
RETURNS(no_device, cuDriverGetVersion)
RETURNS(no_device, cuGetErrorName)
RETURNS(no_device, cuGetErrorString)
RETURNS(no_device, cuKernelGetAttribute)
RETURNS(no_device, cuLaunchCooperativeKernel)
RETURNS(no_device, cuLaunchKernel)
RETURNS(no_device, cuLaunchKernelEx)
RETURNS(no_device, cuLibraryLoadFromFile)
RETURNS(no_device, cuLinkAddData)
RETURNS(no_device, cuLinkComplete)
RETURNS(no_device, cuLinkCreate)
RETURNS(no_device, cuLinkDestroy)
RETURNS(no_device, cuOccupancyMaxPotentialClusterSize)
RETURNS(no_device, cuStreamGetCtx)
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
