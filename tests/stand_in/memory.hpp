#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <optional>
#include <vector>

namespace stand_in {

/// Ends the process, for a call whose result CUDA leaves undefined or the stand-in does not model.
[[noreturn]] void misuse(const std::string& message);

template <class... Values>
void expect(bool condition, fmt::format_string<const Values&...> message, const Values&... values) {
  if (!condition) misuse(fmt::format(message, values...));
}

/// Counts one allocation against `faults`.
bool may_allocate();

/// Device memory that faults when it is touched, and that begins as NaN. Null if the device is full.
void* allocate(int device, size_t bytes);
void release(void* address);
/// None for the host's memory.
std::optional<int> device_of(const void* address);

/// While it lives, the allocations that one piece of work names can be touched, and no others.
class Access {
 public:
  explicit Access(int device) : device_(device) {}
  ~Access();
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  /// Checks that these bytes are aligned and lie in one allocation of the device, and opens it.
  void open(const void* address, size_t bytes = 0, size_t alignment = 1);

 private:
  int device_;
  std::vector<const void*> opened_;
};

}  // namespace stand_in
