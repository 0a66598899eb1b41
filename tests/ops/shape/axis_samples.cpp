#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;
using I = const Index&;

Reference reshaped(const sg::Shape& shape) {
  return [shape](A x) { return Array{shape, x[0].values}; };
}

/// Each element of that shape comes from the first input, at the index that `source` gives.
Reference moved(const sg::Shape& shape, const std::function<Index(I)>& source) {
  return [=](A x) { return generate(shape, [&](I i) { return x[0].at(source(i)); }); };
}

Reference stretched(const sg::Shape& shape) {
  return moved(shape, [](I i) { return i; });
}

SAMPLE_FAMILY("axes", [](Samples& s) {
  s.check([](In x) { return sg::expand_dims(x[0], -2); }, {random({2, 3})}, reshaped({2, 1, 3}));
  s.rejects(op("expand_dims", {{"axis", "3"}}), {random({2, 3})}, "a rank of 2 is too small");
  s.check([](In x) { return sg::squeeze(x[0], {0, -1}); }, {random({1, 3, 1, 1})}, reshaped({3, 1}));
  s.check(op("squeeze"), {random({1, 3, 1, 2})}, reshaped({3, 2}));
  s.check(op("squeeze"), {random({1, 1})}, reshaped({1}));
  s.check(op("_np_squeeze", {{"axis", "None"}}), {random({1, 1})}, reshaped({}));
  s.rejects(op("squeeze", {{"axis", "0"}}), {random({2, 1})}, "cannot be both");
  s.check([](In x) { return sg::swap_axes(x[0], 0, -1); }, {random({2, 3, 4})},
          moved({4, 3, 2}, [](I i) { return Index{i[2], i[1], i[0]}; }));
  s.exact([](In x) { return sg::stack(x, -1); }, {tensor({2}, {1, 2}), tensor({2}, {3, 4})}, {{{2, 2}, {1, 3, 2, 4}}});

  s.check([](In x) { return sg::reshape_like(x[0], x[1]); }, {random({2, 6}), random({3, 4})}, reshaped({3, 4}));
  s.check(op("reshape_like", {{"lhs_begin", "0"}, {"lhs_end", "-1"}, {"rhs_begin", "-2"}}),
          {random({6, 5}), random({4, 2, 3})}, reshaped({2, 3, 5}))
      .one_way();
  s.rejects(op("reshape_like"), {random({6}), random({5})}, "cannot be both");
  s.check(op("_np_reshape", {{"newshape", "(-1, 2)"}}), {random({2, 3})}, reshaped({3, 2}));
  s.check(op("_np_reshape", {{"newshape", "()"}}), {random({1, 1})}, reshaped({}));
  s.check(op("_np_reshape", {{"newshape", "(2, 0)"}}), {random({0, 3})}, reshaped({2, 0})).one_way();
  s.check(op("_npx_reshape", {{"newshape", "(-2, -3, -5, -6, 2, -1, -4)"}}), {random({2, 1, 2, 3, 4, 1})},
          reshaped({2, 6, 2, 2, 1}));

  s.check([](In x) { return sg::depth_to_space(x[0], 2); }, {random({1, 12, 2, 3})},
          moved({1, 3, 4, 6}, [](I i) { return Index{0, (i[2] % 2 * 2 + i[3] % 2) * 3 + i[1], i[2] / 2, i[3] / 2}; }));
  s.check([](In x) { return sg::space_to_depth(x[0], 2); }, {random({1, 3, 4, 6})},
          moved({1, 12, 2, 3}, [](I i) { return Index{0, i[1] % 3, i[2] * 2 + i[1] / 6, i[3] * 2 + i[1] / 3 % 2}; }));
  s.rejects(op("space_to_depth", {{"block_size", "2"}}), {random({1, 1, 3, 4})}, "not divisible");

  s.exact([](In x) { return sg::diag(x[0], {.k = -1}); }, {tensor({2}, {1, 2})},
          {{{3, 3}, {0, 0, 0, 1, 0, 0, 0, 2, 0}}});
  s.check([](In x) { return sg::diag(x[0], {.k = 1, .axis1 = 2, .axis2 = 0}); }, {random({3, 4, 5})},
          moved({4, 2}, [](I i) { return Index{i[1] + 1, i[0], i[1]}; }))
      .one_way();
  s.exact(op("diag", {{"k", "7"}}), {random({2, 2})}, {{{0}}}).one_way();

  s.exact([](In x) { return sg::shape_array(x[0]); }, {random({2, 0, 5})}, {{{3}, {2, 0, 5}}}).one_way().values_only();
  s.exact(op("size_array"), {random({2, 5})}, {{{1}, {10}}}).one_way().values_only();
});

SAMPLE_FAMILY("repeats", [](Samples& s) {
  s.check([](In x) { return sg::tile(x[0], {2, 1, 2}); }, {random({2, 3})},
          moved({2, 2, 6}, [](I i) { return Index{i[1], i[2] % 3}; }));
  s.check(op("tile", {{"reps", "2"}}), {random({2, 3})}, moved({2, 6}, [](I i) { return Index{i[0], i[1] % 3}; }));
  s.check([](In x) { return sg::repeat(x[0], {.repeats = 3, .axis = 0}); }, {random({2, 3})},
          moved({6, 3}, [](I i) { return Index{i[0] / 3, i[1]}; }));
  s.exact(op("repeat", {{"repeats", "2"}}), {tensor({2, 1}, {1, 2})}, {{{4}, {1, 1, 2, 2}}});

  s.check(op("broadcast_to", {{"shape", "(4, 0)"}}), {random({1, 3})}, stretched({4, 3})).one_way();
  s.rejects(op("broadcast_to", {{"shape", "(1, 3)"}}), {random({2, 3})}, "cannot be both");
  s.check(op("_npi_broadcast_to", {{"shape", "(2, 4, -2)"}}), {random({1, 3})}, stretched({2, 4, 3})).one_way();
  s.check(op("broadcast_axis", {{"axis", "(0, 2)"}, {"size", "(2, 4)"}}), {random({1, 3, 1})}, stretched({2, 3, 4}));
  s.check([](In x) { return sg::broadcast_like(x[0], x[1]); }, {random({1, 3}), random({2, 3})}, stretched({2, 3}))
      .one_way();
  s.check(op("broadcast_like", {{"lhs_axes", "(0,)"}, {"rhs_axes", "(-1,)"}}), {random({1, 3}), random({5})},
          stretched({5, 3}))
      .one_way();
});

SAMPLE_FAMILY("creation", [](Samples& s) {
  s.exact([](In) { return sg::eye({.rows = 2, .columns = 3, .diagonal = 1}); }, {}, {{{2, 3}, {0, 1, 0, 0, 0, 1}}});
  s.exact(op("_npi_eye", {{"N", "2"}, {"M", "None"}}), {}, {{{2, 2}, {1, 0, 0, 1}}});
  s.exact(op("_npi_eye", {{"N", "2"}, {"M", "0"}}), {}, {{{2, 0}, {}}});
  s.exact(op("_npi_arange", {{"start", "3"}, {"stop", "1"}}), {}, {{{0}, {}}});
  s.exact(op("_npi_arange", {{"start", "3"}, {"stop", "1"}, {"step", "-1"}}), {}, {{{2}, {3, 2}}});
  s.check([](In x) { return x[0] + op("_zeros_without_dtype")({}); }, {random({2, 3})}, reshaped({2, 3}));
  s.exact(op("_npi_full_like", {{"fill_value", "2.5"}}), {tensor({2}, {7, 8}, DType::int32)}, {{{2}, {2, 2}}});
});

TEST_CASE("ranks flow backward through the operators that change them", "[ops]") {
  const auto source_of = [](const Build& build, const sg::Shape& output) {
    const sg::Symbol graph = build({sg::variable("x")}) + sg::variable("y", {.shape = output});
    return sg::infer_partial(graph, {})["x"].shape.value_or(sg::Shape());
  };
  CHECK(source_of([](In x) { return sg::expand_dims(x[0], -1); }, {2, 3, 1}) == sg::Shape{2, 3});
  CHECK(source_of([](In x) { return sg::squeeze(x[0], {-1}); }, {5}) == sg::Shape{5, 1});
  CHECK(source_of([](In x) { return sg::stack({x[0], x[0]}, 1); }, {3, 2, 4}) == sg::Shape{3, 4});
  CHECK(source_of([](In x) { return sg::swap_axes(x[0], 0, 1); }, {3, 2, 4}) == sg::Shape{2, 3, 4});
  CHECK(source_of([](In x) { return sg::tile(x[0], {2}); }, {3, 8}) == sg::Shape{3, 4});
}

}  // namespace
}  // namespace testing
