#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;
using sg::DType;
using sg::IndexMode;
constexpr std::nullopt_t none = std::nullopt;

sg::Tensor ints(const sg::Shape& shape, const std::vector<double>& values) {
  return tensor(shape, values, DType::int32);
}
/// Indices as MXNet's models hold them.
sg::Tensor floats(const sg::Shape& shape, const std::vector<double>& values) {
  return tensor(shape, values, DType::float32);
}
sg::Tensor counting(const sg::Shape& shape) {
  double next = 0;
  return tensor(shape, generate(shape, [&](const Index&) { return next++; }).values);
}

SAMPLE_FAMILY("lookup", [](Samples& s) {
  const auto take = [](sg::Take attributes) { return [=](In x) { return sg::take(x[0], x[1], attributes); }; };
  s.exact(take({}), {counting({3, 2}), floats({2, 2}, {-1, 1.9, 7, 0})}, {{{2, 2, 2}, {0, 1, 2, 3, 4, 5, 0, 1}}})
      .one_way();
  s.exact(take({-1, IndexMode::wrap}), {counting({2, 3}), ints({4}, {-1, 4, -3, -7})},
          {{{2, 4}, {2, 1, 0, 2, 5, 4, 3, 5}}})
      .one_way();
  s.exact(take({1, IndexMode::raise}), {counting({2, 2, 2}), ints({}, {1})}, {{{2, 2}, {2, 3, 6, 7}}}).one_way();
  s.exact(take({}), {counting({2}), floats({2}, {NAN, INFINITY})}, {{{2}, {0, 1}}})
      .one_way()
      .unlike_mxnet("it takes an infinite index for the first");
  s.exact(take({}), {counting({3, 2}), ints({0}, {})}, {{{0, 2}, {}}}).one_way();
  s.rejects(take({.mode = IndexMode::raise}), {counting({3}), ints({1}, {3})}, "an index is out of range");
  s.rejects(take({}), {counting({0, 2}), ints({1}, {0})}, "nothing to choose from");

  s.exact([](In x) { return sg::embedding(x, {3, 2}); }, {floats({1, 4}, {2, 0, 9, -1}), counting({3, 2})},
          {{{1, 4, 2}, {4, 5, 0, 1, 4, 5, 0, 1}}});

  const auto pick = [](sg::Pick attributes) { return [=](In x) { return sg::pick(x[0], x[1], attributes); }; };
  s.exact(pick({}), {counting({2, 3}), floats({2}, {1, 5})}, {{{2}, {1, 5}}}).one_way();
  s.exact(pick({0, true, IndexMode::wrap}), {counting({2, 3}), ints({3}, {-1, 2, 1})}, {{{1, 3}, {3, 1, 5}}}).one_way();
  s.exact(pick({1}), {counting({2, 2, 2}), ints({2, 1, 2}, {0, 1, 1, 0})}, {{{2, 2}, {0, 3, 6, 5}}}).one_way();
  s.exact(pick({}), {counting({3}), ints({1}, {2})}, {{{1}, {2}}}).one_way();
  s.rejects(pick({}), {counting({2, 3}), ints({3}, {0, 0, 0})}, "cannot be both");
  s.exact(op("batch_take"), {counting({2, 3}), ints({2}, {5, -1})}, {{{2}, {2, 3}}}).one_way();

  s.exact([](In x) { return sg::one_hot(x[0], {.depth = 3, .on_value = 5, .off_value = -1}); },
          {floats({2, 2}, {1.5, -1, 3, 0})}, {{{2, 2, 3}, {-1, 5, -1, -1, -1, -1, -1, -1, -1, 5, -1, -1}}});
  s.exact(op("one_hot", {{"depth", "2"}, {"dtype", "int8"}}), {ints({1}, {1})}, {{{1, 2}, {0, 1}}});

  s.exact(op("_contrib_index_copy"), {counting({3, 2}), ints({2}, {2, 0}), tensor({2, 2}, {6, 7, 8, 9})},
          {{{3, 2}, {8, 9, 2, 3, 6, 7}}});
  s.rejects(op("_contrib_index_copy"), {counting({3}), ints({1}, {3}), counting({1})}, "out of range");
  const sg::Tensor coordinates = floats({3, 2}, {0, 4, 2, 1, 3, 0});
  s.exact(op("ravel_multi_index", {{"shape", "(5, 3, 4)"}}), {coordinates}, {{{2}, {11, 52}}}).values_only();
  s.exact(op("unravel_index", {{"shape", "(-1, 3, 4)"}}), {floats({2}, {11, 52})}, {Array::of(coordinates)})
      .values_only();
  s.rejects(op("unravel_index", {{"shape", "(2, 0)"}}), {ints({1}, {0})}, "positive extents");

  const Build gather = [](In x) { return sg::gather_nd(x[0], x[1]); };
  s.exact(gather, {counting({2, 3}), ints({2, 3}, {1, 0, -1, 0, -1, 0})}, {{{3}, {3, 2, 3}}}).one_way();
  s.exact(gather, {counting({3, 2}), floats({1, 1, 2}, {2, 0})}, {{{1, 2, 2}, {4, 5, 0, 1}}}).one_way();
  s.rejects(gather, {counting({2, 3}), ints({2, 1}, {0, 3})}, "an index along axis 1 is out of range");
  s.rejects(gather, {counting({2}), ints({2, 1}, {0, 0})}, "a rank of 1 is too small");

  const auto scatter = [](const sg::Shape& shape) { return [=](In x) { return sg::scatter_nd(x[0], x[1], shape); }; };
  s.exact(scatter({2, 2}), {tensor({2}, {5, 6}), ints({2, 2}, {1, 0, 0, -1})}, {{{2, 2}, {0, 6, 5, 0}}}).one_way();
  s.exact(scatter({3, 2}), {counting({4, 2}), ints({1, 4}, {2, 0, 2, 0})}, {{{3, 2}, {6, 7, 0, 0, 4, 5}}})
      .one_way()
      .unlike_mxnet("it gives a gradient to values that were overwritten");
  s.exact(scatter({2}), {counting({0}), ints({1, 0}, {})}, {{{2}, {0, 0}}}).one_way();
  s.rejects(scatter({2}), {counting({1}), ints({1, 1}, {-3})}, "out of range");
});

SAMPLE_FAMILY("slicing", [](Samples& s) {
  const auto slice = [](const sg::Slice& attributes) { return [=](In x) { return sg::slice(x[0], attributes); }; };
  s.exact(slice({{none, 1}, {none, -1}}), {counting({2, 4, 1})}, {{{2, 2, 1}, {1, 2, 5, 6}}}).one_way();
  s.exact(slice({{9, -9}, {none, 9}, {-2, 3}}), {counting({3, 4})}, {{{2, 2}, {8, 11, 0, 3}}}).one_way();
  s.exact(slice({{none}, {none}, {-1}}), {counting({3})}, {{{3}, {2, 1, 0}}});
  s.exact(slice({{3}, {-1}, {-1}}), {counting({5})}, {{{0}, {}}}).one_way();
  s.exact(slice({{INT64_MAX}, {INT64_MIN}, {INT64_MIN}}), {counting({5})}, {{{1}, {4}}}).one_way();
  s.exact(op("crop", {{"begin", "(1, None)"}, {"end", "(2, None)"}, {"step", "(None, None)"}}), {counting({3, 2})},
          {{{1, 2}, {2, 3}}})
      .one_way();
  s.rejects(slice({{0}, {1}, {0}}), {counting({5})}, "a step cannot be 0");
  s.rejects(slice({{0}, {1, 1}}), {counting({5})}, "must have one length");
  s.rejects(slice({{0, 0}, {1, 1}}), {counting({5})}, "too many for rank 1");

  const auto range = [](sg::SliceAxis attributes) { return [=](In x) { return sg::slice_axis(x[0], attributes); }; };
  s.exact(range({.axis = -1, .begin = 1}), {counting({2, 3})}, {{{2, 2}, {1, 2, 4, 5}}});
  s.exact(range({0, 1, -1}), {counting({4})}, {{{2}, {1, 2}}});
  s.exact(range({0, -3, -1}), {counting({5})}, {{{2}, {2, 3}}}).one_way();
  s.exact(range({0, 1, 2}), {counting({3, 2})}, {{{1, 2}, {2, 3}}}).one_way();
  s.rejects(range({0, 1, 9}), {counting({5})}, "end is 9, but the axis has only 5 entries");
  s.rejects(range({0, -6}), {counting({5})}, "too small");
  s.rejects(range({0, 3, 2}), {counting({5})}, "too small");

  const auto like = [](const std::vector<int64_t>& axes) {
    return [=](In x) { return sg::slice_like(x[0], x[1], axes); };
  };
  s.exact(like({}), {counting({3, 3}), random({2, 2})}, {{{2, 2}, {0, 1, 3, 4}}}).one_way();
  s.exact(like({-2}), {counting({2, 3, 1}), ints({1, 2}, {0, 0})}, {{{2, 2, 1}, {0, 1, 3, 4}}}).one_way();
  s.rejects(like({}), {counting({2}), random({3})}, "cannot keep 3 of the 2 entries");

  const auto cut = [](const std::vector<int64_t>& cuts) { return [=](In x) { return sg::split_at(x[0], cuts, -1); }; };
  s.exact(cut({1, 1}), {counting({2, 3})}, {{{2, 1}, {0, 3}}, {{2, 0}, {}}, {{2, 2}, {1, 2, 4, 5}}});
  s.exact(op("_split_v2", {{"indices", "()"}, {"sections", "3"}, {"axis", "0"}}, 3), {counting({5})},
          {{{2}, {0, 1}}, {{2}, {2, 3}}, {{1}, {4}}});
  s.exact(op("_split_v2", {{"indices", "[]"}, {"sections", "2"}, {"squeeze_axis", "True"}}, 2), {counting({2, 2})},
          {{{2}, {0, 2}}, {{2}, {1, 3}}});
  s.rejects(cut({2, 1}), {counting({3})}, "not fall");
  s.rejects(cut({4}), {counting({3})}, "too small");

  s.exact(op("_slice_assign", {{"begin", "(1, None)"}, {"end", "(None, None)"}, {"step", "(1, -2)"}}),
          {counting({2, 3}), tensor({1, 2}, {8, 9})}, {{{2, 3}, {0, 1, 2, 9, 4, 8}}});
  s.exact(op("_slice_assign_scalar", {{"begin", "(-1,)"}, {"end", "(None,)"}, {"scalar", "7"}}), {counting({2, 2})},
          {{{2, 2}, {0, 1, 7, 7}}});
  s.exact([](In x) { return sg::slice_assign(x[0], x[1], {{0, 1}, {2, 3}}); }, {counting({2, 3}), tensor({2}, {8, 9})},
          {{{2, 3}, {0, 8, 9, 3, 8, 9}}})
      .one_way();
  s.rejects(op("_slice_assign", {{"begin", "(0,)"}, {"end", "(2,)"}}), {counting({3}), counting({1})},
            "cannot be both");

  s.exact([](In x) { return sg::reverse(x[0], {0, -1}); }, {counting({2, 1, 3})}, {{{2, 1, 3}, {5, 4, 3, 2, 1, 0}}});
  s.rejects(op("flip", {{"axis", "2"}}), {counting({2, 3})}, "axis 2 is out of range");
});

SAMPLE_FAMILY("ordering", [](Samples& s) {
  const sg::Tensor mixed = tensor({2, 3}, {3, 1, 2, 0, 5, 4});
  const auto sort = [](sg::Sort attributes) { return [=](In x) { return sg::sort(x[0], attributes); }; };
  s.exact(sort({}), {mixed}, {{{2, 3}, {1, 2, 3, 0, 4, 5}}});
  s.exact(sort({0, false}), {mixed}, {{{2, 3}, {3, 5, 4, 0, 1, 2}}});
  s.exact(sort({none}), {mixed}, {{{6}, {0, 1, 2, 3, 4, 5}}});
  s.exact([](In x) { return sg::argsort(x[0]); }, {tensor({4}, {NAN, 1, 0, 1})}, {{{4}, {2, 1, 3, 0}}})
      .values_only()
      .unlike_mxnet("NaN upsets its sort");
  s.exact(op("argsort", {{"is_ascend", "False"}, {"axis", "None"}}), {mixed}, {{{6}, {4, 5, 0, 2, 1, 3}}});
  s.rejects(op("argsort", {{"dtype", "uint8"}}), {random({257})}, "uint8 cannot hold every index of 257 entries");

  s.exact(op("topk"), {mixed}, {{{2, 1}, {0, 1}}}).one_way();
  s.exact(op("topk", {{"k", "0"}, {"ret_typ", "value"}}), {mixed}, {{{2, 3}, {3, 2, 1, 5, 4, 0}}});
  s.exact(op("topk", {{"k", "2"}, {"ret_typ", "both"}, {"is_ascend", "1"}, {"dtype", "int32"}}, 2), {mixed},
          {{{2, 2}, {1, 2, 0, 4}}, {{2, 2}, {1, 2, 0, 2}}})
      .one_way();
  s.exact(op("topk", {{"ret_typ", "mask"}, {"axis", "0"}}), {mixed}, {{{2, 3}, {1, 0, 0, 0, 1, 1}}});
  s.exact(op("topk", {{"k", "3"}, {"ret_typ", "mask"}, {"axis", "None"}}), {mixed}, {{{2, 3}, {1, 0, 0, 0, 1, 1}}});
  s.exact([](In x) { return sg::top_k_along(x[0], {.axis = 0}); }, {mixed}, {{{1, 3}, {3, 5, 4}}, {{1, 3}, {0, 1, 1}}})
      .one_way();
  s.rejects(op("topk", {{"k", "4"}}), {mixed}, "k is 4, but there are only 3 entries");

  s.exact(op("argmax"), {mixed}, {{{1}, {4}}}).one_way();
  s.exact(op("argmin", {{"keepdims", "True"}}), {mixed}, {{{1, 1}, {3}}}).one_way();
  s.exact(op("argmax", {{"axis", "0"}, {"keepdims", "True"}}), {mixed}, {{{1, 3}, {0, 1, 1}}}).one_way();
  s.exact(op("argmin", {{"axis", "0"}}), {tensor({3}, {2, 0, 0}, DType::uint8)}, {{{1}, {1}}}).one_way();
  for (const char* name : {"argmax", "argmin"}) {
    s.exact(op(name, {{"axis", "-1"}}), {tensor({2, 3}, {7, 7, 7, 1, NAN, NAN})}, {{{2}, {0, 1}}})
        .one_way()
        .values_only();
  }
  s.exact([](In x) { return sg::argmax(x[0]); }, {mixed}, {{{}, {4}}}).one_way();
  s.exact([](In x) { return sg::argmin(x[0], {.axis = -1}); }, {mixed}, {{{2}, {1, 0}}}).one_way();
  s.exact(op("argmax_channel"), {mixed}, {{{2}, {0, 1}}}).one_way();
  s.rejects(op("argmax"), {random({2050}, -1, 1, DType::float16)}, "float16 cannot hold every index of 2050 entries");
  s.rejects(op("argmin"), {random({2, 0})}, "an empty axis has no extreme");
});

}  // namespace
}  // namespace testing
