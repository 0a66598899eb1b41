#include "symgraph/engine/system/quota.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

namespace symgraph::host {
namespace {

namespace fs = std::filesystem;

constexpr int unlimited = std::numeric_limits<int>::max();

std::vector<std::string> split(std::istream&& text, char separator) {
  std::vector<std::string> parts;
  for (std::string part; std::getline(text, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<std::string> lines_of(const fs::path& file) { return split(std::ifstream(file), '\n'); }

bool lists(const std::string& controllers, const std::string& one) {
  return ("," + controllers + ",").find("," + one + ",") != std::string::npos;
}

/// 0 for anything else, such as `max`.
int64_t number_in(const fs::path& file, size_t position) {
  const std::vector<std::string> words = split(std::ifstream(file), ' ');
  if (position >= words.size()) return 0;
  int64_t number = 0;
  std::from_chars(words[position].data(), words[position].data() + words[position].size(), number);
  return number;
}

int quota_of(const fs::path& group, bool unified) {
  const int64_t quota = number_in(group / (unified ? "cpu.max" : "cpu.cfs_quota_us"), 0);
  const int64_t period = unified ? number_in(group / "cpu.max", 1) : number_in(group / "cpu.cfs_period_us", 0);
  if (quota <= 0 || period <= 0) return unlimited;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, unlimited));
}

/// From lines such as `4:cpu,cpuacct:/docker/1f` and, for version 2, `0::/user.slice`.
fs::path own_group(const fs::path& root, const std::string& controller, bool unified) {
  for (const std::string& line : lines_of(root / "proc/self/cgroup")) {
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    if (second == std::string::npos) continue;
    if (unified ? second == first : lists(line.substr(first, second - first), controller))
      return line.substr(second + 1);
  }
  return "/";
}

struct Group {
  fs::path folder;
  bool unified = false;
};

/// This process's groups of a controller, and those above them.
std::vector<Group> groups_of(const fs::path& root, const std::string& controller) {
  std::vector<Group> groups;
  for (const std::string& line : lines_of(root / "proc/self/mountinfo")) {
    // Three numbers, the group that is mounted, the mount point, more; and last the type, the source and the options.
    const std::vector<std::string> fields = split(std::istringstream(line), ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool unified = type == "cgroup2";
    if (!unified && (type != "cgroup" || !lists(fields.back(), controller))) continue;
    fs::path folder = root / fs::path(fields[4]).relative_path();
    groups.push_back({folder, unified});
    for (const fs::path& name : own_group(root, controller, unified).lexically_relative(fields[3])) {
      if (name == "..") break;
      groups.push_back({folder /= name, unified});
    }
  }
  return groups;
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  int cores = unlimited;
  for (const auto& [folder, unified] : groups_of(root, "cpu")) cores = std::min(cores, quota_of(folder, unified));
  return cores == unlimited ? std::nullopt : std::optional(cores);
}

size_t memory_quota(const fs::path& root) {
  size_t bytes = SIZE_MAX;
  for (const auto& [folder, unified] : groups_of(root, "memory")) {
    const int64_t limit = number_in(folder / (unified ? "memory.max" : "memory.limit_in_bytes"), 0);
    if (limit > 0) bytes = std::min<size_t>(bytes, limit);
  }
  return bytes;
}

}  // namespace symgraph::host
