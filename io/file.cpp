#include "symgraph/io/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "symgraph/engine/fail.hpp"

namespace symgraph {
namespace {

using FileStatus = struct stat;

constexpr std::string_view temporary_prefix = ".symgraph-";

[[noreturn]] void fail_to(std::string_view action, const std::string& path) {
  fail("cannot {} \"{}\": {}", action, path, std::generic_category().message(errno));
}

struct InputFile {
  explicit InputFile(const std::string& path) : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor < 0) fail_to("read", path);
  }
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() { close(descriptor); }

  int descriptor;
};

std::string read_to_end(int descriptor, const std::string& path) {
  std::string bytes;
  std::string block(size_t{1} << 16, '\0');
  while (const ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count > 0) {
      bytes.append(block, 0, count);
    } else if (errno != EINTR) {
      fail_to("read", path);
    }
  }
  return bytes;
}

std::string follow_links(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

/// In the destination's folder, since only a rename within one file system is atomic.
std::string temporary_beside(const std::string& destination) {
  static std::atomic<unsigned> count = 0;
  const std::string folder = destination.substr(0, destination.rfind('/') + 1);
  return fmt::format("{}{}{}-{}.tmp", folder, temporary_prefix, getpid(), count++);
}

/// Whether this is the name of a temporary file whose writer is gone.
bool is_abandoned(std::string_view name) {
  if (!name.starts_with(temporary_prefix) || !name.ends_with(".tmp")) return false;
  pid_t writer = 0;
  std::from_chars(name.data() + temporary_prefix.size(), name.data() + name.size(), writer);
  return writer > 0 && kill(writer, 0) != 0 && errno == ESRCH;
}

}  // namespace

FileContents::FileContents(const std::string& path) {
  const InputFile file(path);
  FileStatus status{};
  if (fstat(file.descriptor, &status) != 0) fail_to("read", path);
  require(!S_ISCHR(status.st_mode), "cannot read \"{}\": it is a device, not a file", path);
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    void* pages = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
    if (pages != MAP_FAILED) {
      mapping_ = static_cast<char*>(pages);
      mapped_bytes_ = status.st_size;
      return;
    }
  }
  buffer_ = read_to_end(file.descriptor, path);
}

FileContents::~FileContents() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_bytes_);
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  FileStatus status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    destination_ = follow_links(path_);
    do {
      temporary_ = temporary_beside(destination_);
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    // Some file systems have no permissions, which is no reason to lose the data.
    if (exists && descriptor_ >= 0) fchmod(descriptor_, status.st_mode & 0777);
  }
  if (descriptor_ < 0) fail_to("write", path_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      fail_to("write", path_);
    }
  }
}

void OutputFile::commit() {
  // Without the flush, a crash could leave the new name on a file whose data never reached the disk.
  if (!temporary_.empty() && fsync(descriptor_) != 0) fail_to("write", path_);
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to("write", path_);
  if (!temporary_.empty() && std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail_to("write", path_);
  temporary_.clear();
}

void prepare_folder_of(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "cannot write \"{}\": {}", path, error.message());
  for (const auto& file : std::filesystem::directory_iterator(folder, error)) {
    if (is_abandoned(file.path().filename().native())) std::filesystem::remove(file, error);
  }
}

std::string read_file(const std::string& path) { return std::string(FileContents(path).bytes()); }

void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace symgraph
