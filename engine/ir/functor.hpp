#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "symgraph/engine/scalar/kernel_language.hpp"
#include "symgraph/engine/tensor/convert.hpp"

namespace symgraph {

/// Irregular work, written once for every device as a function in a `.inl` file:
///
///     template <class T>
///     void name(int64_t index, const Parameters& parameters, const T* read..., T* written...);
///
/// It runs for every index below a count, in any order and in parallel. It may return false to refuse its data.
struct Functor {
  using Range = bool (*)(int64_t begin, int64_t end, const void* parameters, void* const* operands);

  /// As it is spelled in the source: `unfold<float>`.
  std::string name;
  std::string_view source;
  Range run_on_host = nullptr;
};

/// A functor with its arguments.
struct FunctorCall {
  template <class Parameters>
  FunctorCall(Functor functor, int64_t count, const Parameters& values)
      : functor(std::move(functor)), count(count), parameters(sizeof(values)) {
    static_assert(std::is_trivially_copyable_v<Parameters>);
    std::memcpy(parameters.data(), &values, sizeof(values));
  }

  /// Roughly how many elements one index touches, which decides whether threads are worth waking.
  FunctorCall&& costing(int64_t elements) && {
    cost = elements;
    return std::move(*this);
  }

  /// The error for when the functor returns false.
  FunctorCall&& or_fail(std::string message) && {
    failure = std::move(message);
    return std::move(*this);
  }

  Functor functor;
  int64_t count;
  std::vector<std::byte> parameters;
  int64_t cost = 1;
  std::string failure;
};

template <auto function>
struct HostRange;

template <class Result, class Parameters, class... Pointers,
          Result (*function)(int64_t, const Parameters&, Pointers...)>
struct HostRange<function> {
  static bool run(int64_t begin, int64_t end, const void* parameters, void* const* operands) {
    return [&]<size_t... i>(std::index_sequence<i...>) {
      return loop(begin, end, *static_cast<const Parameters*>(parameters), static_cast<Pointers>(operands[i])...);
    }(std::index_sequence_for<Pointers...>{});
  }

  static bool loop(int64_t begin, int64_t end, const Parameters parameters, Pointers... pointers) {
    for (int64_t index = begin; index < end; ++index) {
      if constexpr (std::is_void_v<Result>) {
        function(index, parameters, pointers...);
      } else if (!function(index, parameters, pointers...)) {
        return false;
      }
    }
    return true;
  }
};

}  // namespace symgraph

// The Functor for a function of `symgraph_kernel`. `source` is the text of its file.
#define SYMGRAPH_FUNCTOR(source, ...) \
  (::symgraph::Functor{#__VA_ARGS__, source, &::symgraph::HostRange<&::symgraph_kernel::__VA_ARGS__>::run})

// The same for a template over the compute type of a floating dtype, and of any dtype.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot be parenthesised.
#define SYMGRAPH_REAL_FUNCTOR(source, function, dtype)                                \
  ((dtype) == ::symgraph::DType::float64 ? SYMGRAPH_FUNCTOR(source, function<double>) \
                                         : SYMGRAPH_FUNCTOR(source, function<float>))
#define SYMGRAPH_TYPED_FUNCTOR(source, function, dtype)                            \
  (::symgraph::is_floating(dtype) ? SYMGRAPH_REAL_FUNCTOR(source, function, dtype) \
                                  : SYMGRAPH_FUNCTOR(source, function<int64_t>))
// NOLINTEND(bugprone-macro-parentheses)
