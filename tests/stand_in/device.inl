// What CUDA gives a kernel, for the host's compiler. It includes no header, since it is compiled thousands of times.

#define __CUDACC__
#define __CUDA_ARCH__ 900
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static
#define memcpy __builtin_memcpy

struct StandInThread {
  struct {
    unsigned x;
  } block, index;
  void (*barrier)();
};

static const StandInThread* stand_in_thread;

#define blockIdx stand_in_thread->block
#define threadIdx stand_in_thread->index
#define __syncthreads stand_in_thread->barrier

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
  if (mask != 0xffffffff || distance >= 32) __builtin_trap();
  static T offered[1024];
  offered[threadIdx.x] = value;
  __syncthreads();
  value = offered[threadIdx.x ^ distance];
  __syncthreads();
  return value;
}

template <class T>
void atomicAdd(T* total, T value) {
  *total += value;
}

#define MATH(name)                          \
  template <class... More>                  \
  float name(float x, More... more) {       \
    return __builtin_##name##f(x, more...); \
  }                                         \
  template <class... More>                  \
  double name(double x, More... more) {     \
    return __builtin_##name(x, more...);    \
  }

// clang-format off
MATH(acos) MATH(acosh) MATH(asin) MATH(asinh) MATH(atan) MATH(atan2) MATH(atanh) MATH(cbrt) MATH(ceil) MATH(copysign)
MATH(cos) MATH(cosh) MATH(erf) MATH(erfc) MATH(exp) MATH(expm1) MATH(fabs) MATH(floor) MATH(fma) MATH(fmax) MATH(fmin)
MATH(fmod) MATH(hypot) MATH(lgamma) MATH(log) MATH(log10) MATH(log1p) MATH(log2) MATH(pow) MATH(rint) MATH(round)
MATH(sin) MATH(sinh) MATH(sqrt) MATH(tan) MATH(tanh) MATH(tgamma) MATH(trunc)
    // clang-format on
