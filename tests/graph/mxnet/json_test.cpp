#include <nlohmann/json.hpp>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using Json = nlohmann::json;

std::string with_node(const std::string& node) {
  return R"({"nodes": [{"op": "null", "name": "x", "inputs": []}, )" + node + R"(], "heads": [[1, 0, 0]]})";
}

TEST_CASE("a graph is saved in MXNet's form, with MXNet's defaults spelled out", "[json]") {
  const sg::Symbol x = sg::variable("x", {sg::Shape{sg::unknown_extent, 3, 4}, sg::DType::float16});
  const Json saved = Json::parse(sg::to_json(sg::batch_norm(sg::pooling(x, {.kernel = {2}}, "pool"), {}, "bn")));
  CHECK(saved["nodes"][0] ==
        Json::parse(
            R"j({"op": "null", "name": "x", "attrs": {"__dtype__": "2", "__shape__": "(0, 3, 4)"}, "inputs": []})j"));
  CHECK(saved["nodes"][1]["attrs"] == Json{{"kernel", "(2,)"}, {"stride", "(2,)"}});
  CHECK(saved["nodes"][6]["attrs"] == Json{{"eps", "1e-05"}, {"fix_gamma", "False"}});
  CHECK(saved["arg_nodes"] == Json{0, 2, 3, 4, 5});
  CHECK(saved["node_row_ptr"] == Json{0, 1, 2, 3, 4, 5, 6, 9});
  CHECK(saved["heads"] == Json::parse("[[6, 0, 0]]"));
}

TEST_CASE("numbers, odd names, empty axes and hints survive saving", "[json][fault]") {
  const std::string name = "a \"quoted\"\\\n/名前";
  const sg::Symbol loaded =
      sg::from_json(sg::to_json(sg::variable(name, {.shape = sg::Shape{0, sg::unknown_extent}}) * (0.1 + 0.2)));
  CHECK(sg::infer_partial(loaded)[name].shape == sg::Shape{0, sg::unknown_extent});
  CHECK(evaluate(loaded, {{name, tensor({}, {1})}})[0].item() == 0.1 + 0.2);

  const sg::Symbol hinted =
      sg::from_json(with_node(R"({"op": "relu", "name": "r", "attrs": {"workspace": "512"}, "inputs": [[0, 0, 0]]})"));
  CHECK(sg::from_json(sg::to_json(hinted)).attribute("workspace") == "512");
}

TEST_CASE("a graph from before 0.9 gains its auxiliary states and user attributes", "[json][fault]") {
  const sg::Symbol graph = sg::from_json(R"({"nodes": [
    {"op": "null", "param": {}, "name": "x", "inputs": [], "backward_source_id": -1},
    {"op": "null", "param": {}, "name": "g", "inputs": []}, {"op": "null", "param": {}, "name": "b", "inputs": []},
    {"op": "BatchNorm", "param": {"eps": "1E-2"}, "attr": {"mood": "calm", "gamma_lr_mult": "2"}, "name": "bn",
     "inputs": [[0, 0], [1, 0], [2, 0]]}], "arg_nodes": [0, 1, 2], "heads": [[3, 0]]})");
  CHECK(graph.list_auxiliary_states() == std::vector<std::string>{"bn_moving_mean", "bn_moving_var"});
  CHECK(graph.attributes() == sg::Attributes{{"__mood__", "calm"}, {"eps", "0.01"}});
  CHECK(graph.internals()["g"].attribute("lr_mult") == "2");
}

TEST_CASE("before 0.9.5, argmax along axis -1 looked at all the elements", "[json]") {
  const auto shape_in = [](const std::string& version) {
    const sg::Symbol graph = sg::from_json(R"({"nodes": [{"op": "null", "name": "x"},
      {"op": "argmax", "name": "a", "attr": {"axis": "-1"}, "inputs": [[0, 0]]}], "heads": [[1, 0]],
      "attrs": {"mxnet_version": ["int", )" +
                                           version + "]}}");
    return evaluate(sg::from_json(sg::to_json(graph)), {{"x", random({2, 3})}})[0].shape();
  };
  CHECK(shape_in("904") == sg::Shape{1});
  CHECK(shape_in("905") == sg::Shape{2});
}

TEST_CASE("a required attribute that may be None is saved", "[json]") {
  const sg::Symbol tail = sg::from_json(sg::to_json(sg::slice_axis(sg::variable("x"), {.axis = 1, .begin = 2})));
  CHECK(tail.attributes() == sg::Attributes{{"axis", "1"}, {"begin", "2"}, {"end", "None"}});

  // Beside a scalar, an open shape is spelled None.
  const sg::Symbol sum = sg::variable("x", {.shape = sg::Shape{}}) + sg::ones({});
  CHECK(evaluate(sg::from_json(sg::to_json(sum)), {{"x", sg::Tensor::full({}, 2)}})[0].item() == 3);
}

TEST_CASE("every spelling of a value is read", "[json]") {
  for (const std::string kernel : {R"j("(3,3)")j", R"j("[3, 3]")j", R"j("(3L, 3L,)")j", "[3, 3]"}) {
    const sg::Symbol graph = sg::from_json(
        "\xef\xbb\xbf" + with_node(R"({"op": "Pooling", "name": "p", "inputs": [[0, 0]], "attr": {"kernel": )" +
                                   kernel + R"(, "global_pool": true, "count_include_pad": "None", "p_value": 2}})"));
    CHECK(graph.attributes() == sg::Attributes{{"global_pool", "True"}, {"kernel", "(3, 3)"}, {"p_value", "2"}});
  }
}

TEST_CASE("a bad graph file is refused with its cause", "[json]") {
  const auto node = [](const std::string& op, const std::string& attributes,
                       const std::string& inputs = "[[0, 0, 0]]") {
    return sg::from_json(with_node(R"({"op": ")" + op + R"(", "name": "n", "attrs": {)" + attributes +
                                   R"(}, "inputs": )" + inputs + "}"));
  };
  CHECK_REFUSES("not valid JSON: parse error at line 1", sg::from_json(R"({"nodes": [)"));
  CHECK_REFUSES("it is empty", sg::from_json(" \n"));
  CHECK_REFUSES("not a graph", sg::from_json("[1, 2]"));
  CHECK_REFUSES("Git LFS", sg::from_json("version https://git-lfs.github.com/spec/v1\n"));
  CHECK_REFUSES("HTML", sg::from_json("\n<!DOCTYPE html>"));
  CHECK_REFUSES("\"heads\" is missing", sg::from_json(R"({"nodes": []})"));
  CHECK_REFUSES(R"(unknown operator "Convolutoin" at node "n"; did you mean "Convolution"?)", node("Convolutoin", ""));
  CHECK_REFUSES(R"("n" (softmax): unknown attribute "axes"; did you mean "axis"?)", node("softmax", R"("axes": "1")"));
  CHECK_REFUSES("attribute axis: \"2.0\" is not an integer", node("softmax", R"("axis": "2.0")"));
  CHECK_REFUSES("the attribute a_max is missing", node("clip", R"("a_min": "0")"));
  CHECK_REFUSES("it takes 2 inputs", node("elemwise_add", ""));
  CHECK_REFUSES("no earlier node 1", node("relu", "", "[[1, 0, 0]]"));
  CHECK_REFUSES("has no output 3", node("relu", "", "[[0, 3, 0]]"));
  CHECK_REFUSES("must look like [node, output, version]", node("relu", "", "[[-1, 0, 0]]"));
  CHECK_REFUSES("no-such-graph.json", sg::load("no-such-graph.json"));
}

}  // namespace
}  // namespace testing
