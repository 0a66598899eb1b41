#include "symgraph/engine/gpu/kernel_cache.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

namespace symgraph::grid {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".kernel";
constexpr size_t digest_size = 16;

std::string digest_of(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>()(bytes)); }

/// A file is this, then the value's digest, then the value.
std::string header_of(const std::string& key) { return fmt::format("{}\n{}", key.size(), key); }

bool is_private(const fs::path& folder) {
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

KernelCache::KernelCache(const fs::path& folder, uintmax_t most_bytes) {
  std::error_code ignored;
  if (fs::create_directories(folder, ignored)) fs::permissions(folder, fs::perms::owner_all, ignored);
  if (!is_private(folder)) return;
  folder_ = fs::absolute(folder, ignored);
  trim(most_bytes);
}

fs::path KernelCache::default_folder() {
  if (const char* chosen = secure_getenv("SYMGRAPH_KERNEL_CACHE")) return chosen;
  const char* caches = secure_getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches == '/') return fs::path(caches) / "symgraph/kernels";
  const char* home = secure_getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/symgraph/kernels" : fs::path();
}

fs::path KernelCache::path_of(const std::string& key) const { return folder_ / digest_of(key).append(extension); }

std::optional<std::string> KernelCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string_view bytes = contents.view();
  const std::string header = header_of(key);
  if (!bytes.starts_with(header) || bytes.size() < header.size() + digest_size) return std::nullopt;
  const std::string_view value = bytes.substr(header.size() + digest_size);
  return bytes.substr(header.size(), digest_size) == digest_of(value) ? std::optional<std::string>(value)
                                                                      : std::nullopt;
}

void KernelCache::store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  // A reader sees the old file or the new one. What a killed writer leaves is trimmed like any other file.
  const fs::path draft = folder_ / fmt::format("draft-{}{}", gettid(), extension);
  std::ofstream(draft, std::ios::binary) << header_of(key) << digest_of(value) << value;
  std::error_code ignored;
  fs::rename(draft, path_of(key), ignored);
}

void KernelCache::trim(uintmax_t most_bytes) const {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::directory_entry>> files;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == extension) files.emplace_back(entry->last_write_time(error), *entry);
  }
  std::ranges::sort(files, std::greater());
  uintmax_t kept = 0;
  for (const auto& [time, file] : files) {
    const uintmax_t bytes = file.file_size(error);
    if (error) continue;
    kept += bytes;
    if (kept > most_bytes) fs::remove(file, error);
  }
}

}  // namespace symgraph::grid
