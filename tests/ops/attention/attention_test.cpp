#include <cfloat>
#include <random>

#include "tests/ops/attention/reference.hpp"
#include "tests/support/check.hpp"

namespace testing::attention {
namespace {

using sg::DType;
using sg::Symbol;
using sg::variable;

/// The output and every gradient of a training step.
sg::TensorMap step_of(sg::Executor& net, const sg::Tensor& head) {
  sg::TensorMap results{{"output", net.forward()[0]}};
  net.backward({head});
  results.insert(net.gradients().begin(), net.gradients().end());
  return results;
}

/// The kernel must agree with the plan that writes the scores out. Returns the kernel's output.
sg::Tensor check_against_plain_plan(const Symbol& graph, const sg::TensorMap& values, bool is_fused = true,
                                    int threads = 2) {
  sg::Executor fast = sg::bind(graph, {.parameters = values, .train = true, .threads = threads});
  sg::Executor plain = sg::bind(graph, {.parameters = values, .train = true, .passes = sg::Passes::none()});
  sg::Known known;
  for (const auto& [name, value] : values) known.shapes[name] = value.shape();
  const sg::Tensor head = random(sg::infer(graph, known).outputs[0].shape.value());
  sg::TensorMap found;
  std::string kernels;
  for (const sg::LaunchProfile& launch : fast.profile([&] { found = step_of(fast, head); })) kernels += launch.kernel;
  CHECK((kernels.find("attention gradient") != std::string::npos) == is_fused);
  for (const auto& [name, expected] : step_of(plain, head)) {
    INFO(name);
    CHECK(difference(found.at(name), expected) < 5e-5);
  }
  return found.at("output");
}

sg::Tensor floats(const sg::Shape& shape, double low = -1, double high = 1) {
  return random(shape, low, high, DType::float32);
}

TEST_CASE("The attention kernel holds for any sizes, masks and threads", "[kernels]") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    std::mt19937 dice(seed);
    const auto one_of = [&](const std::vector<int64_t>& choices) { return choices[dice() % choices.size()]; };
    const int64_t batch = one_of({1, 2});
    const int64_t groups = one_of({1, 2});
    const int64_t heads = groups * one_of({1, 3});
    const int64_t queries = one_of({1, 2, 3, 17, 97, 200});
    const int64_t keys = one_of({1, 7, 96, 211});
    const int64_t width = one_of({1, 5, 16, 24, 72});
    sg::TensorMap values{{"q", floats({batch, queries, heads, width})},
                         {"k", floats({batch, keys, groups, width})},
                         {"v", floats({batch, groups, keys, one_of({1, 9, 64, 70})})}};
    sg::AttentionInputs inputs{sg::swap_axes(variable("q"), 1, 2), sg::swap_axes(variable("k"), 1, 2), variable("v")};
    if (dice() % 2 == 0) {
      values["mask"] = floats({one_of({1, batch}), one_of({1, heads}), one_of({1, queries}), one_of({1, keys})}, -3, 3);
      inputs.mask = variable("mask");
    }
    if (dice() % 2 == 0) {
      values["lengths"] = random({batch}, 0, static_cast<double>(keys + 1), DType::int64);
      inputs.lengths = variable("lengths");
    }
    const sg::Attention how{.causal = dice() % 2 == 0, .dropout = dice() % 3 == 0 ? 0.3 : 0};
    const sg::Tensor output =
        check_against_plain_plan(sg::attention(inputs, how), values, true, static_cast<int>(one_of({1, 2, 5})));
    if (how.dropout > 0) continue;
    const auto array = [&](const Symbol& value) {
      return value.defined() ? Array::of(evaluate(value, values)[0]) : Array();
    };
    const Array mask = array(inputs.mask);
    const Array lengths = array(inputs.lengths);
    const auto edit = [&](const Index& at, double score) {
      if (how.causal && at[3] > at[2] + keys - queries) return -infinity;
      if (inputs.lengths.defined() && at[3] >= lengths.values[at[0]]) return -infinity;
      return inputs.mask.defined() ? score + mask.at(at) : score;
    };
    CHECK(difference(Array::of(output),
                     plain_attention(array(inputs.query), array(inputs.key), array(inputs.value), {}, edit)) < 2e-5);
  }
}

TEST_CASE("Attention trains in memory that is linear in the length", "[passes]") {
  const auto arena = [](int64_t tokens) {
    const Symbol x = sg::tanh(variable("x", {.shape = sg::Shape{1, 4, tokens, 32}}));
    return sg::bind(sg::sum(sg::attention({x, x, x}, {.causal = true, .dropout = 0.1})), {.train = true, .threads = 2})
        .arena_bytes();
  };
  CHECK(arena(4096) <= 9 * arena(512));
}

TEST_CASE("Attention that a graph spells out is fused, and gives the same results", "[passes]") {
  const Symbol q = variable("q");
  const Symbol k = variable("k");
  const Symbol v = variable("v");
  const Symbol mask = variable("mask");
  const Symbol keep = sg::greater(mask, 0.2);
  const Symbol scores = sg::batch_dot(q, k, {.transpose_b = true});
  const sg::Tensor masks = floats({2, 1, 5, 7});
  masks.reshape({70}).slice(0, 7).fill(-1);  // One query sees no key.
  const sg::TensorMap values{{"q", floats({2, 4, 5, 6})},
                             {"k", floats({2, 4, 7, 6})},
                             {"v", floats({2, 4, 7, 3})},
                             {"mask", masks},
                             {"scale", floats({1}, 1, 2)}};
  const auto check = [&](const Symbol& weights, bool is_fused = true, const Symbol& value = {}) {
    const Symbol graph = sg::batch_dot(weights, value.defined() ? value : v);
    sg::TensorMap used;
    for (const std::string& name : graph.list_arguments()) used[name] = values.at(name);
    check_against_plain_plan(graph, used, is_fused);
  };
  const auto filled = [&](double number) { return sg::broadcast_where(keep, scores, sg::zeros_like(mask) + number); };
  const auto merged = [](const Symbol& x) { return sg::reshape(x, {{-3, -2}}); };

  check(sg::softmax(scores / 3));
  check(sg::dropout(sg::softmax(sg::broadcast_add(mask, scores) * 0.5), {.p = 0.4}));
  check(sg::softmax(sg::broadcast_sub(sg::broadcast_div(scores, variable("scale")), mask)));
  check(sg::softmax(sg::matmul(q * 0.5, sg::swap_axes(k, 2, 3) * 0.25)));
  check(sg::softmax(filled(-30)));
  check(sg::softmax(sg::broadcast_add(scores, (1 - keep) * -FLT_MAX)));
  check(sg::masked_softmax(scores, sg::cast(keep, DType::boolean)));
  check(merged(sg::softmax(sg::broadcast_add(
            sg::reshape(sg::batch_dot(merged(q), merged(k), {.transpose_b = true}), {{2, 4, 5, 7}}), mask))),
        true, merged(v));
  const Symbol lengths = sg::cast(sg::abs(sg::sum(q, {.axis = {3}})) * 3, DType::int32);
  check(sg::softmax_with_length(scores, lengths));
  const auto shared = [](const Symbol& x) {
    const Symbol half = sg::expand_dims(sg::slice_axis(x, {1, 0, 2}), 2);
    return sg::reshape(sg::apply_operator("broadcast_axis", {half}, {{"axis", "2"}, {"size", "2"}}), {{2, 4, 7, -1}});
  };
  check(sg::softmax(sg::batch_dot(q, shared(k), {.transpose_b = true})), true, shared(v));

  check(sg::softmax(scores, {.axis = 2}), false);
  check(sg::softmax(sg::tanh(scores)), false);
  check(sg::softmax(scores + scores), false);
  check(sg::broadcast_where(keep, sg::softmax(scores), sg::zeros_like(mask)), false);
}

}  // namespace
}  // namespace testing::attention
