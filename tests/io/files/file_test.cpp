#include "symgraph/io/files/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/read_file.hpp"
#include "tests/support/temporary_folder.hpp"

namespace symgraph::testing {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

TEST_CASE("A file holds the bytes that were last written to it", "[io]") {
  const TemporaryFolder folder;
  const std::string path = folder / "größe.bin";
  for (const std::string& bytes : {std::string("a\0b\r\n", 5), std::string(), std::string(1 << 20, 'x')}) {
    write_file(path, bytes);
    CHECK(fs::file_size(path) == bytes.size());
    CHECK(read_file(path) == bytes);
  }
  CHECK(folder.count_files() == 1);
}

TEST_CASE("An abandoned write leaves the old file and nothing else", "[io]") {
  const TemporaryFolder folder;
  write_file(folder / "weights", "old");
  {
    OutputFile file(folder / "weights");
    file.write("new");
    CHECK(read_file(folder / "weights") == "old");
  }
  CHECK(read_file(folder / "weights") == "old");
  CHECK(folder.count_files() == 1);
}

TEST_CASE("Replacing a file keeps its permissions and the links to it", "[io]") {
  const TemporaryFolder folder;
  write_file(folder / "private", "old");
  fs::permissions(folder / "private", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("private", folder / "link");
  write_file(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "private") == "new");
  CHECK(fs::status(folder / "private").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("A pipe is written and read like a file", "[io]") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  write_file("/dev/fd/" + std::to_string(ends[1]), "through");
  close(ends[1]);
  CHECK(read_file("/dev/fd/" + std::to_string(ends[0])) == "through");
  close(ends[0]);
}

TEST_CASE("File errors give the path and the reason", "[io]") {
  const TemporaryFolder folder;
  CHECK_THROWS_WITH(read_file(folder / "absent"), ContainsSubstring("absent") && ContainsSubstring("No such file"));
  CHECK_THROWS_WITH(read_file(folder.path()), ContainsSubstring("Is a directory"));
  CHECK_THROWS_WITH(write_file(folder / "no/file", "x"), ContainsSubstring("no/file\": No such file"));
  CHECK_THROWS_WITH(write_file(folder.path(), "x"), ContainsSubstring("Is a directory"));
  CHECK(folder.count_files() == 0);
}

TEST_CASE("Writing follows links to a file that does not exist yet", "[io]") {
  const TemporaryFolder folder;
  fs::create_directory(folder / "disk");
  fs::create_symlink("disk/near", folder / "link");
  fs::create_symlink("far", folder / "disk/near");
  write_file(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "disk/far") == "new");

  fs::create_symlink("loop", folder / "loop");
  CHECK_THROWS_WITH(write_file(folder / "loop", "x"), ContainsSubstring("symbolic links"));
}

TEST_CASE("A read-only file is not replaced", "[io]") {
  const TemporaryFolder folder;
  write_file(folder / "best", "old");
  fs::permissions(folder / "best", fs::perms::owner_read);
  CHECK_THROWS_WITH(write_file(folder / "best", "new"), ContainsSubstring("best\": it is read-only"));
  CHECK(read_file(folder / "best") == "old");
}

TEST_CASE("A descriptor that appends to a file leaves what it holds", "[io]") {
  const TemporaryFolder folder;
  write_file(folder / "log", "old ");
  const int descriptor = open((folder / "log").c_str(), O_WRONLY | O_APPEND);
  write_file("/dev/fd/" + std::to_string(descriptor), "new");
  close(descriptor);
  CHECK(read_file(folder / "log") == "old new");
}

TEST_CASE("Half-written files are cleared away unless they are being written", "[io]") {
  const TemporaryFolder folder;
  // After a container's restart, the killed writer's number belongs to a living process.
  const std::string abandoned = folder / (".symgraph-" + std::to_string(getpid()) + "-999999.tmp");
  write_file(abandoned, "half");
  write_file(folder / "notes.tmp", "mine");
  OutputFile file(folder / "weights");
  prepare_folder_of(folder / "other");
  CHECK_FALSE(fs::exists(abandoned));
  file.commit();
  CHECK(folder.count_files() == 2);
}

}  // namespace
}  // namespace symgraph::testing
