#include "tests/stand_in/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "tests/stand_in/stand_in.hpp"

namespace stand_in {

Counts counts;
Faults faults;

namespace {

constexpr size_t device_bytes = size_t{16} << 30;
constexpr size_t promised_alignment = 256;
/// A NaN in every floating-point type.
constexpr std::byte poison{0xff};

/// The pages hold poison, the data, less than `promised_alignment` of poison, and then comes a page that never opens.
struct Allocation {
  int device = 0;
  std::byte* pages = nullptr;
  size_t page_bytes = 0;
  std::byte* data = nullptr;
  size_t bytes = 0;

  void protect(int protection) const { expect(mprotect(pages, page_bytes, protection) == 0, "mprotect failed"); }
};

struct Heap {
  std::mutex mutex;
  std::map<const void*, Allocation> allocations;
  size_t bytes = 0;

  /// An address just past the end counts, since an empty slice may have it.
  const Allocation* find(const void* address) const {
    const auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    const Allocation& found = std::prev(after)->second;
    return address <= found.data + found.bytes ? &found : nullptr;
  }
};

/// Never destroyed, since static tensors are freed at exit.
Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

}  // namespace

void misuse(const std::string& message) {
  fmt::println(stderr, "CUDA stand-in: {}", message);
  std::abort();
}

bool may_allocate() { return faults.allocations_left < 0 || faults.allocations_left.fetch_sub(1) > 0; }

void* allocate(int device, size_t bytes) {
  const std::scoped_lock lock(heap().mutex);
  if (!may_allocate() || bytes > device_bytes - heap().bytes) return nullptr;
  const size_t page_bytes = round_up(bytes, getpagesize());
  void* mapped = mmap(nullptr, page_bytes + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* pages = static_cast<std::byte*>(mapped);
  const Allocation made{device, pages, page_bytes, pages + page_bytes - round_up(bytes, promised_alignment), bytes};
  made.protect(PROT_READ | PROT_WRITE);
  std::fill_n(pages, page_bytes, poison);
  made.protect(PROT_NONE);
  heap().allocations.emplace(made.data, made);
  heap().bytes += bytes;
  ++counts.allocations;
  return made.data;
}

void release(void* address) {
  const std::scoped_lock lock(heap().mutex);
  const auto entry = heap().allocations.extract(address);
  expect(!entry.empty(), "{} is freed, but is no allocation", address);
  const Allocation& freed = entry.mapped();
  freed.protect(PROT_READ);
  const auto is_poison = [](std::byte byte) { return byte == poison; };
  expect(std::all_of(freed.pages, freed.data, is_poison) &&
             std::all_of(freed.data + freed.bytes, freed.pages + freed.page_bytes, is_poison),
         "a kernel wrote outside an allocation of {} bytes", freed.bytes);
  munmap(freed.pages, freed.page_bytes + getpagesize());
  heap().bytes -= freed.bytes;
  --counts.allocations;
}

std::optional<int> device_of(const void* address) {
  const std::scoped_lock lock(heap().mutex);
  const Allocation* found = heap().find(address);
  return found != nullptr ? std::optional(found->device) : std::nullopt;
}

void Access::open(const void* address, size_t bytes, size_t alignment) {
  const std::scoped_lock lock(heap().mutex);
  const Allocation* found = heap().find(address);
  expect(found != nullptr, "{} is the host's memory, or has been freed", address);
  expect(found->device == device_, "GPU {} was given memory of GPU {}", device_, found->device);
  expect(static_cast<const std::byte*>(address) + bytes <= found->data + found->bytes,
         "{} bytes at {} pass the end of their allocation", bytes, address);
  expect(reinterpret_cast<uintptr_t>(address) % alignment == 0, "{} is not aligned to {} bytes", address, alignment);
  if (std::ranges::find(opened_, found->data) != opened_.end()) return;
  found->protect(PROT_READ | PROT_WRITE);
  opened_.push_back(found->data);
}

Access::~Access() {
  const std::scoped_lock lock(heap().mutex);
  for (const void* data : opened_) heap().find(data)->protect(PROT_NONE);
}

}  // namespace stand_in
