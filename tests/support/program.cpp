#include "tests/support/program.hpp"

#include <sys/wait.h>

#include "symgraph/io/files/file.hpp"
#include "tests/support/read_file.hpp"

namespace symgraph::testing {
namespace {

std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

}  // namespace

ProgramResult run_program(const TemporaryFolder& folder, const std::string& command) {
  const TemporaryFolder captured;
  const std::string programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string script = "cd " + shell_word(folder.path()) + " && PATH=" + shell_word(programs) + ":$PATH && (" +
                             command + ") </dev/null >" + shell_word(captured / "out") + " 2>" +
                             shell_word(captured / "err");
  // NOLINTNEXTLINE(bugprone-command-processor): tests write the command as a user would.
  const int status = std::system(script.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(captured / "out"),
          read_file(captured / "err")};
}

}  // namespace symgraph::testing
