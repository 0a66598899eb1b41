#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace symgraph::grid {

/// Compiled kernels on disk, which any number of processes may share. A file holds its whole key and a checksum, so a
/// damaged or foreign one is a miss. No failure is an error: the kernel is then compiled again.
class KernelCache {
 public:
  /// Makes the folder, and removes the least recently written files beyond `most_bytes`. What is read from there runs,
  /// so a folder that another user could write is not used; nor is an empty path.
  explicit KernelCache(const std::filesystem::path& folder, uintmax_t most_bytes = uintmax_t{512} << 20);

  /// `$SYMGRAPH_KERNEL_CACHE`, or else `symgraph/kernels` in the user's cache folder.
  static std::filesystem::path default_folder();

  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& value) const;

 private:
  std::filesystem::path path_of(const std::string& key) const;
  void trim(uintmax_t most_bytes) const;

  /// Empty if nothing is cached.
  std::filesystem::path folder_;
};

}  // namespace symgraph::grid
