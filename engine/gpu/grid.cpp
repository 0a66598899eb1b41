#include "symgraph/engine/gpu/grid.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph::grid {
namespace {

constexpr std::string_view integer_types = R"(
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
)";

/// What every source may use.
constexpr std::string_view kernel_language =
#include "symgraph/engine/gpu/group.inl.text"
#include "symgraph/engine/gpu/vector.inl.text"
#include "symgraph/engine/scalar/element.inl.text"
#include "symgraph/engine/scalar/scalar.inl.text"
#include "symgraph/engine/scalar/special.inl.text"
    ;

constexpr std::string_view entry_point =
#include "symgraph/engine/gpu/launch.inl.text"
    ;

/// The sizes of that file's `Launch` without its jobs, and of a `Job` without its arguments.
constexpr size_t launch_words = 2;
constexpr size_t job_words = 2;
/// What CUDA allows for the parameters of a kernel.
constexpr size_t most_parameter_bytes = 32764;

size_t words_of(const Job& job) { return job_words + job.pointers.size() + job.words.size(); }

/// A functor's arguments convert to whatever it takes, and the comma turns a void result into true.
constexpr std::string_view functor_support = R"(
struct AnyPointer {
  uint64_t address;
  template <class T> operator T*() const { return reinterpret_cast<T*>(address); }
};
template <class R, class Parameters, class... Pointers>
inline Parameters read_parameters(R (*)(int64_t, const Parameters&, Pointers...), const uint64_t* words) {
  Parameters parameters;
  memcpy(&parameters, words, sizeof(parameters));
  return parameters;
}
struct Verdict { bool accepted = true; };
inline Verdict operator,(bool accepted, Verdict) { return {accepted}; }
)";

}  // namespace

int64_t Grid::blocks() const {
  int64_t total = 0;
  for (const Job& job : jobs) total += job.blocks();
  return total;
}

size_t Grid::most_jobs() const {
  return std::bit_floor((most_parameter_bytes / sizeof(uint64_t) - launch_words) / words_of(jobs[0]));
}

std::string Grid::program() const {
  // The namespace lets kernels use names that CUDA has taken.
  return fmt::format(R"({}namespace symgraph_kernel {{
constexpr int block_threads = {};
{}// This kernel's own source.
{}constexpr int job_capacity = {};
{}}}
)",
                     integer_types, block_threads, kernel_language, source, capacity(), entry_point);
}

std::vector<uint64_t> Grid::parameter(const Call& call, Refusal refusal) const {
  const size_t size = launch_words + capacity() * words_of(jobs[0]);
  std::vector<uint64_t> words;
  words.reserve(size);
  words.assign({reinterpret_cast<uintptr_t>(refusal.address), static_cast<uint64_t>(refusal.number)});
  uint64_t first_block = 0;
  for (const Job& job : jobs) {
    words.insert(words.end(), {first_block, static_cast<uint64_t>(job.threads)});
    for (const Job::Pointer& pointer : job.pointers) {
      const void* base = pointer.operand >= 0 ? call.operands[pointer.operand] : call.scratch;
      words.push_back(reinterpret_cast<uintptr_t>(base) + pointer.scratch_offset);
    }
    words.insert(words.end(), job.words.begin(), job.words.end());
    first_block += job.blocks();
  }
  words.resize(size, UINT64_MAX);
  return words;
}

Grid functor_grid(const FunctorCall& call, size_t operands) {
  Job job{.threads = call.count};
  std::string pointers;
  for (int operand = 0; operand < static_cast<int>(operands); ++operand) {
    job.pointers.push_back({operand});
    pointers += fmt::format(", AnyPointer{{a.word[{}]}}", operand);
  }
  job.words.resize(round_up(call.parameters.size(), sizeof(uint64_t)) / sizeof(uint64_t));
  std::memcpy(job.words.data(), call.parameters.data(), call.parameters.size());
  std::string source = fmt::format(R"({0}{1}
struct Arguments {{ uint64_t word[{2}]; }};
inline bool work(int64_t thread, const Arguments& a) {{
  return ({3}(thread, read_parameters(&{3}, a.word + {4}){5}), Verdict{{}}).accepted;
}}
)",
                                   call.functor.source, functor_support, operands + job.words.size(), call.functor.name,
                                   operands, pointers);
  return {std::move(source), {std::move(job)}};
}

}  // namespace symgraph::grid
