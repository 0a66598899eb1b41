// The pinned libraries were compiled by a newer GCC, and need one function that GCC 12's C++ runtime lacks. Shipping
// a newer runtime fails in a process that holds the system's already, as Python does. So their copies name this
// library as their runtime instead: it has that function, and leaves the rest to the system's.

#include <cxxabi.h>

#include <exception>
// Newer runtimes set up std::cout themselves. In GCC 12, including this does.
#include <iostream>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the compiler chose the name.
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
