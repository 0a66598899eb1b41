#include "tests/cli/workspace.hpp"
#include "tests/support/read_file.hpp"

namespace symgraph::testing::cli {
namespace {

TEST_CASE_METHOD(Workspace, "docs/operators.md is what the definitions generate", "[cli]") {
  const bool is_current = succeeds("ops --markdown") == read_file(SYMGRAPH_DOCS "/operators.md");
  INFO("./run docs brings it up to date");
  CHECK(is_current);
}

TEST_CASE_METHOD(Workspace, "the reference names the C++ function of an operator", "[cli]") {
  CHECK_THAT(succeeds("ops BlockGrad"),
             ContainsSubstring("C++: sg::stop_gradient(const Symbol& x) in ops/elementwise.hpp\n"));
  CHECK_THAT(succeeds("ops MakeLoss"), ContainsSubstring("C++: sg::make_loss("));
  CHECK_THAT(succeeds("ops make_loss"), !ContainsSubstring("C++"));
}

TEST_CASE_METHOD(Workspace, "help ends with a newline", "[cli]") {
  for (const char* command : {"--help", "train --help", "--version"}) CHECK(succeeds(command).ends_with('\n'));
}

TEST_CASE("every operator's inputs and outputs have names", "[cli]") {
  using Names = std::vector<std::string>;
  CHECK(describe_operator("Convolution").inputs == Names{"data", "weight", "bias"});
  CHECK(describe_operator("Concat").inputs == Names{"arg0", "arg1", "..."});
  CHECK(describe_operator("top_k").outputs == Names{"values", "indices"});
  for (const OperatorInfo& info : list_operators()) {
    INFO(info.name << " must name its ports before it checks attributes that have no default");
    CHECK_FALSE(info.outputs.empty());
  }
}

}  // namespace
}  // namespace symgraph::testing::cli
