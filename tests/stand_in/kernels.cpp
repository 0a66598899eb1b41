// NVRTC and the launch of kernels. A "cubin" is the program's text. When one must run, the host's compiler builds all
// that have been loaded since it last ran, in one go.

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstring>
#include <fstream>
#include <mutex>
#include <set>

#include "tests/stand_in/block.hpp"
#include "tests/stand_in/stand_in.hpp"
#include "tests/stand_in/streams.hpp"
#include "tests/support/temporary_folder.hpp"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string text;
};

struct CUkern_st {
  /// What follows the language that all programs share.
  std::string source;
  size_t words_per_job = 0;
  size_t jobs = 0;
  /// The arguments that the source uses as addresses.
  std::set<size_t> pointers;
  stand_in::Entry entry = nullptr;
};

struct CUlib_st {
  CUkern_st kernel;
};

namespace stand_in {
namespace {

constexpr std::string_view device_language =
#include "symgraph/tests/stand_in/device.inl.text"
    ;

/// The layout of `Launch` in engine/gpu/launch.inl.
constexpr size_t launch_words = 2;
constexpr size_t job_words = 2;
constexpr size_t most_parameter_bytes = 32764;

std::mutex mutex;
std::string shared_language;
std::vector<CUkern_st*> uncompiled;

std::set<size_t> numbers_after(const std::string& text, std::string_view prefix) {
  std::set<size_t> numbers;
  for (size_t at = text.find(prefix); at != std::string::npos; at = text.find(prefix, at + 1))
    numbers.insert(std::strtoul(&text[at + prefix.size()], nullptr, 10));
  return numbers;
}

void compile_all() {
  const symgraph::testing::TemporaryFolder folder;
  std::ofstream file(folder / "kernels.cpp");
  file << device_language << shared_language;
  for (size_t i = 0; i < uncompiled.size(); ++i) {
    // The source ends by closing a namespace.
    file << fmt::format(R"(
#define run run{0}
namespace kernel{0} {{
{1}
extern "C" __attribute__((visibility("default"))) void enter{0}(const kernel{0}::Launch* launch, const StandInThread* thread) {{
  stand_in_thread = thread;
  kernel{0}::run(*launch);
}}
#undef run
)",
                        i, uncompiled[i]->source);
  }
  file << "}\n" << std::flush;
  // A misaligned vector traps, as it would fault on a GPU.
  const std::string command = fmt::format(
      "cd '{}' && ${{CXX:-c++}} -std=c++20 -pipe -w -shared -fPIC -nostdlib -fvisibility=hidden -fno-exceptions "
      "-fno-asynchronous-unwind-tables -ffp-contract=off -fsanitize=alignment -fsanitize-undefined-trap-on-error "
      "kernels.cpp -o kernels.so",
      folder / "");
  // NOLINTNEXTLINE(bugprone-command-processor)
  expect(std::system(command.c_str()) == 0, "the host's compiler could not build the kernels");
  void* library = dlopen((folder / "kernels.so").c_str(), RTLD_NOW);
  if (library == nullptr) misuse(dlerror());
  for (size_t i = 0; i < uncompiled.size(); ++i)
    uncompiled[i]->entry = reinterpret_cast<Entry>(dlsym(library, fmt::format("enter{}", i).c_str()));
  uncompiled.clear();
}

Entry entry_of(const CUkern_st& kernel) {
  const std::scoped_lock lock(mutex);
  if (kernel.entry == nullptr) compile_all();
  return kernel.entry;
}

void open_pointers(const CUkern_st& kernel, const std::vector<void*>& words, Access& access) {
  if (words[0] != nullptr) access.open(words[0], sizeof(int), alignof(int));
  for (auto job = words.begin() + launch_words; job != words.end(); job += static_cast<int>(kernel.words_per_job)) {
    if (reinterpret_cast<uintptr_t>(*job) == UINTPTR_MAX) return;
    for (const size_t pointer : kernel.pointers) {
      if (const void* address = job[static_cast<int>(job_words + pointer)]) access.open(address);
    }
  }
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

/// No release has this number, so a cache never mistakes these programs for real ones.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* text, const char* /*name*/, int /*header_count*/,
                               const char* const* /*headers*/, const char* const* /*header_names*/) {
  *program = new _nvrtcProgram{text};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram /*program*/, int /*count*/, const char* const* /*options*/) {
  ++counts.compilations;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::memcpy(cubin, program->text.c_str(), program->text.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*program*/, size_t* /*size*/) { misuse("no compilation failed"); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*program*/, char* /*log*/) { misuse("no compilation failed"); }
const char* nvrtcGetErrorString(nvrtcResult /*status*/) { return "the stand-in's NVRTC has no errors"; }

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* cubin, cudaJitOption* /*options*/,
                                void** /*option_values*/, unsigned /*option_count*/,
                                cudaLibraryOption* /*library_options*/, void** /*library_values*/,
                                unsigned /*library_count*/) {
  if (!may_allocate()) return cudaErrorMemoryAllocation;
  const std::string_view text = static_cast<const char*>(cubin);
  const size_t own = text.find("// This kernel's own source.");
  if (own == std::string_view::npos) return cudaErrorInvalidKernelImage;
  *library = new CUlib_st;
  CUkern_st& kernel = (*library)->kernel;
  kernel.source = text.substr(own);
  kernel.words_per_job = job_words + *numbers_after(kernel.source, "uint64_t word[").begin();
  kernel.jobs = *numbers_after(kernel.source, "job_capacity = ").begin();
  kernel.pointers = numbers_after(kernel.source, "*>(a.word[");
  kernel.pointers.merge(numbers_after(kernel.source, "AnyPointer{a.word["));
  const std::scoped_lock lock(mutex);
  shared_language = text.substr(0, own);
  uncompiled.push_back(&kernel);
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = &library->kernel;
  return name == std::string_view("run") ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** parameters, size_t shared_bytes,
                             cudaStream_t stream) {
  if (function == nullptr) return cudaErrorInvalidDeviceFunction;
  const auto& kernel = *static_cast<const CUkern_st*>(function);
  expect(grid.y * grid.z * block.y * block.z == 1 && shared_bytes == 0, "only flat grids are modelled");
  if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024) return cudaErrorInvalidConfiguration;
  const auto* first = static_cast<void* const*>(parameters[0]);
  std::vector<void*> words(first, first + launch_words + kernel.jobs * kernel.words_per_job);
  if (words.size() * sizeof(void*) > most_parameter_bytes) return cudaErrorInvalidValue;
  return launch(stream, [&kernel, words = std::move(words), grid, block](Access& access) {
    const Entry entry = entry_of(kernel);
    open_pointers(kernel, words, access);
    // Blocks run in no promised order.
    for (unsigned index = grid.x; index-- > 0;)
      run_block(entry, static_cast<const void*>(words.data()), index, block.x);
  });
}
