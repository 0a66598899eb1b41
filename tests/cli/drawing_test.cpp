#include "tests/cli/workspace.hpp"
#include "tests/support/read_file.hpp"

namespace symgraph::testing::cli {
namespace {

TEST_CASE("show draws layers and shapes, but no parameters", "[cli]") {
  const Workspace space;
  space.succeeds("show dense.json --shape data=5,3 --dot graph.dot");
  const std::string dot = read_file(space.folder / "graph.dot");
  CHECK_THAT(dot, ContainsSubstring(R"(n0 [label="fc\nFullyConnected")"));
  CHECK_THAT(dot, ContainsSubstring(R"x(n1 -> n0 [label=" (5, 3)"])x"));
  CHECK_THAT(dot, ContainsSubstring(R"x(n2 -> out0 [label=" (5, 2)"])x"));
  CHECK_THAT(dot, !ContainsSubstring("fc_weight"));
}

TEST_CASE("show lists and draws what loops and branches hold", "[cli]") {
  const Workspace space;
  const auto body = [](const std::vector<Symbol>& items, const std::vector<Symbol>&) {
    const auto then = [&] { return exp(relu(items[0], "deepest"), "raised"); };
    return LoopValues{{cond(variable("p"), then, [&] { return items[0]; }, "choice")}};
  };
  space.put_graph("loop.json", scan(body, {variable("x")}, {}, "rows").outputs[0]);
  CHECK_THAT(space.succeeds("show loop.json --shape x=5,3"), ContainsSubstring("      then:"));
  space.succeeds("show loop.json --shape x=5,3 --dot graph.dot");
  const std::string dot = read_file(space.folder / "graph.dot");
  for (const char* part : {"label=\"rows: body\"", "label=\"choice: else\"", "deepest\\nrelu", "[label=\" (3,)\"]"})
    CHECK_THAT(dot, ContainsSubstring(part));
}

TEST_CASE("names stay text in a picture", "[cli]") {
  const Workspace space;
  if (run_program(space.folder, "symgraph show dense.json --svg probe.svg").err.find("install graphviz") !=
      std::string::npos) {
    SKIP("Graphviz is not installed");
  }
  space.put_graph("odd.json", relu(variable(R"(<b>&lt;\N"];x)")));
  space.succeeds("show odd.json --svg graph.svg");
  CHECK_THAT(read_file(space.folder / "graph.svg"), ContainsSubstring(R"(>&lt;b&gt;&amp;lt;\N&quot;];x</text>)"));
}

}  // namespace
}  // namespace symgraph::testing::cli
