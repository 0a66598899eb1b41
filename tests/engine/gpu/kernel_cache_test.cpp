#include "symgraph/engine/gpu/kernel_cache.hpp"

#include <catch2/catch_test_macros.hpp>

#include "symgraph/io/files/file.hpp"
#include "tests/support/read_file.hpp"
#include "tests/support/temporary_folder.hpp"

namespace symgraph::testing {
namespace {

namespace fs = std::filesystem;
using grid::KernelCache;

TEST_CASE("the kernel cache gives back what was stored, and takes any damage for a miss", "[kernel-cache]") {
  const TemporaryFolder folder;
  const std::string cubin("\177ELF\0code", 9);
  KernelCache(folder / "new/cache").store("source", cubin);
  const KernelCache cache(folder / "new/cache");
  CHECK(cache.find("source") == cubin);
  CHECK_FALSE(cache.find("other source"));

  const std::string path = fs::directory_iterator(folder / "new/cache")->path();
  const std::string whole = read_file(path);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, i)}) {
      write_file(path, damaged);
      CHECK_FALSE(cache.find("source"));
    }
  }
  cache.store("source", cubin);
  CHECK(cache.find("source") == cubin);
}

TEST_CASE("the kernel cache does without a folder that others can write, or that cannot be made", "[kernel-cache]") {
  const TemporaryFolder folder;
  KernelCache(folder / "open").store("source", "code");
  fs::permissions(folder / "open", fs::perms::others_write, fs::perm_options::add);
  write_file(folder / "file", "");
  for (const std::string& path : {folder / "open", folder / "file/cache", std::string()}) {
    const KernelCache cache(path);
    cache.store("source", "code");
    CHECK_FALSE(cache.find("source"));
  }
}

TEST_CASE("the kernel cache drops its oldest files when it is too large", "[kernel-cache]") {
  const TemporaryFolder folder;
  const std::string code(1000, 'x');
  KernelCache(folder.path()).store("old", code);
  fs::last_write_time(*fs::directory_iterator(folder.path()), fs::file_time_type::clock::now() - std::chrono::hours(1));
  KernelCache(folder.path()).store("new", code);
  const KernelCache trimmed(folder.path(), 1500);
  CHECK_FALSE(trimmed.find("old"));
  CHECK(trimmed.find("new") == code);
}

}  // namespace
}  // namespace symgraph::testing
