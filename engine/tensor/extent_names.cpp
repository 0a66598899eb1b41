// A named extent is a handle into one table for the process, so that a Shape stays a list of integers.

#include <deque>
#include <mutex>
#include <unordered_map>

#include "symgraph/engine/shape.hpp"
#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

/// Far from the small negative numbers that operators use as codes.
constexpr int64_t first_handle = INT64_MIN / 2;

struct ExtentNames {
  std::mutex mutex;
  std::deque<std::string> names;
  std::unordered_map<std::string_view, int64_t> handles;
};

ExtentNames& extent_names() {
  static ExtentNames table;
  return table;
}

}  // namespace

int64_t named_extent(std::string_view name) {
  constexpr size_t longest = 256;
  constexpr size_t most = 1 << 20;
  require(!name.empty() && name.size() <= longest, "an extent's name must have 1 to {} bytes", longest);
  auto& [mutex, names, handles] = extent_names();
  const std::scoped_lock lock(mutex);
  if (const auto found = handles.find(name); found != handles.end()) return found->second;
  require(names.size() < most, "a process may use {} names for extents, and this one has", most);
  const int64_t handle = first_handle + std::ssize(names);
  return handles[names.emplace_back(name)] = handle;
}

std::string_view extent_name(int64_t extent) {
  if (extent >= run_time_extent || extent < first_handle) return {};
  auto& [mutex, names, handles] = extent_names();
  const std::scoped_lock lock(mutex);
  return extent - first_handle < std::ssize(names) ? names[extent - first_handle] : std::string_view();
}

}  // namespace symgraph
