#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace symgraph::host {

/// The tightest CPU quota, in cores rounded up, of this process's control group and those above it, of either version.
/// `root` is the folder that holds proc/ and sys/.
std::optional<int> cpu_quota(const std::filesystem::path& root);

/// The tightest limit of those groups on memory, in bytes; SIZE_MAX if there is none.
size_t memory_quota(const std::filesystem::path& root);

}  // namespace symgraph::host
