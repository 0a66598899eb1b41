#include "tests/ops/attention/reference.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;

SAMPLE_FAMILY("fused attention", [](Samples& s) {
  const auto with = [](std::vector<sg::Tensor> more, int64_t queries = 3) {
    more.insert(more.begin(), {random({2, 4, queries, 3}), random({2, 2, 5, 3}), random({2, 2, 5, 2})});
    return more;
  };
  const auto seeing = [](bool (*sees)(A x, const Index& at)) {
    return [=](A x) {
      return plain_attention(x[0], x[1], x[2], {},
                             [&](const Index& at, double score) { return sees(x, at) ? score : -infinity; });
    };
  };
  for (const int64_t queries : {1, 3}) {
    s.check([](In x) { return sg::attention({x[0], x[1], x[2], x[3]}, {.scale = 0.7}); },
            with({random({4, 1, 5})}, queries),
            [](A x) {
              return plain_attention(x[0], x[1], x[2], 0.7,
                                     [&](const Index& at, double score) { return score + x[3].at(at); });
            })
        .one_way();
  }
  s.check([](In x) { return sg::attention({x[0], x[1], x[2]}, {.causal = true}); }, with({}),
          seeing([](A, const Index& at) { return at[3] <= at[2] + 2; }))
      .one_way();
  s.check([](In x) { return sg::attention({x[0], x[1], x[2], x[3]}); },
          with({tensor({3, 5}, {1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1}, sg::DType::boolean)}),
          seeing([](A x, const Index& at) { return x[3].at(at) != 0; }))
      .one_way();
  const Build cached = [](In x) {
    return sg::attention({.query = x[0], .key = x[1], .value = x[2], .lengths = x[3], .position = x[4]},
                         {.causal = true});
  };
  const auto counts = [](double first, double second) { return tensor({2}, {first, second}, sg::DType::int32); };
  s.check(cached, with({counts(2, 5), counts(0, 1)}), seeing([](A x, const Index& at) {
            return at[3] < x[3].values[at[0]] && at[3] <= at[2] + x[4].values[at[0]];
          }))
      .one_way();
  s.rejects(cached, with({counts(2, 6), counts(0, 1)}), "a length is out of range");
  s.rejects(cached, with({counts(2, 5), counts(0, 3)}), "the position is out of range");
  s.rejects([](In x) { return sg::attention({x[0], x[1], x[1]}); }, {random({1, 4, 2, 2}), random({1, 3, 2, 2})},
            "3 heads do not divide");
});

SAMPLE_FAMILY("rotary embeddings", [](Samples& s) {
  for (const sg::RotaryEmbedding how : {sg::RotaryEmbedding{}, {100, 4, true}}) {
    const sg::Tensor positions = how.interleaved ? tensor({3}, {0, 5, 100'000}, sg::DType::int64)
                                                 : tensor({2, 3}, {0, 1, 2, 7, 8, 9}, sg::DType::int32);
    s.check([=](In x) { return sg::rotary_embedding(x[0], x[1], how); }, {random({2, 2, 3, 6}), positions},
            [=](A x) {
              const int64_t pairs = how.width.value_or(6) / 2;
              return generate(x[0].shape, [&](const Index& at) {
                if (at[3] >= 2 * pairs) return x[0].at(at);
                const bool is_first = how.interleaved ? at[3] % 2 == 0 : at[3] < pairs;
                Index partner = at;
                partner[3] += (is_first ? 1 : -1) * (how.interleaved ? 1 : pairs);
                const double pair = how.interleaved ? at[3] / 2 : at[3] % pairs;
                const double angle = x[1].at({at[0], at[2]}) * std::pow(how.base, -pair / pairs);
                return x[0].at(at) * std::cos(angle) + (is_first ? -1 : 1) * x[0].at(partner) * std::sin(angle);
              });
            })
        .one_way();
  }
  s.rejects([](In x) { return sg::rotary_embedding(x[0], x[1]); }, {random({1, 1, 1, 3}), random({1})}, "in pairs");
});

}  // namespace
}  // namespace testing
