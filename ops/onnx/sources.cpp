// Ranges and random tensors. The numbers follow the executor's seed, and not the attribute `seed`.

#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/onnx/definition.hpp"
#include "symgraph/ops/random.hpp"

namespace symgraph::onnx {
namespace {

void relate_range(R r) {
  if (r.is_settled()) {
    const double count = std::max(std::ceil((r.real("limit") - r.real("start")) / r.real("delta")), 0.0);
    require(r.real("delta") != 0 && count < 0x1p48, "the range from {} to {} by {} has no end", r.real("start"),
            r.real("limit"), r.real("delta"));
    return r.output({static_cast<int64_t>(count)});
  }
  const auto bound = [&](std::string_view name) {
    const Elements known = r.argument(name).value_or(Elements());
    return known.size() == 1 ? known[0] : Element();
  };
  const Element count = r.defined_part(Solver::Definition::Kind::sum, bound("limit"), bound("start"));
  r.output({r.extent(bound("delta").number == 1 ? count : Element())});
}

Elements fold_range(R r, const Shape& shape) {
  Elements all;
  for (int64_t i = 0; i < shape[0]; ++i) all.emplace_back(r.real("start") + real(i) * r.real("delta"));
  return all;
}

Results range_of(C c) {
  return as_scalar(c.wide(0)) + as(c.wide(0).dtype(), positions(c.shape())) * as_scalar(c.wide(2));
}

void relate_like(R r) { r.output(r.flag("dtype") ? r.rule.type(r.dtype("dtype")) : r.type(0), r.shape(0)); }

void relate_drawn(R r) { r.output(r.dtype("dtype"), r.integers("shape", 0)); }

Results identity_matrix(C c) {
  const Shape shape = c.input(0, 2).shape();
  return equal(positions({shape[1]}) - positions({shape[0], 1}), real(c.integer("k")));
}

Results drawn_evenly(C c) { return random_uniform(c.real("low"), c.real("high"), {c.shape(), c.result_dtype()}); }

Results drawn_normally(C c) { return random_normal(c.real("mean"), c.real("scale"), {c.shape(), c.result_dtype()}); }

Results coin_flips(C c) { return less(core::uniform(c.expansion(), c.shape(), c.floats(0).dtype()), c.floats(0)); }

Results drawn_classes(C c) {
  const Multinomial draws{.shape = {c.integer("sample_size", 1)}, .dtype = c.dtype("dtype")};
  return sample_multinomial(softmax(widen(c.input(0, 2))), draws);
}

constexpr Form random_form(std::string_view signature, Results (*expand)(C), void (*relate)(R)) {
  return {.signature = signature, .expand = expand, .relate = relate, .traits = is_random};
}

}  // namespace

std::span<const Form> source_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"Range start:real+ limit:real+ delta:real+ | stash_type:dtype=1@27 | output", range_of, relate_range,
       fold_range},
      {"EyeLike input | dtype:dtype k:int=0 | output", identity_matrix, relate_like},
      random_form("RandomUniform | dtype:dtype=1 high:real=1 low:real=0 seed:real shape:ints | output", drawn_evenly,
                  relate_drawn),
      random_form("RandomUniformLike input | dtype:dtype high:real=1 low:real=0 seed:real | output", drawn_evenly,
                  relate_like),
      random_form("RandomNormal | dtype:dtype=1 mean:real=0 scale:real=1 seed:real shape:ints | output", drawn_normally,
                  relate_drawn),
      random_form("RandomNormalLike input | dtype:dtype mean:real=0 scale:real=1 seed:real | output", drawn_normally,
                  relate_like),
      random_form("Bernoulli input | dtype:dtype seed:real | output", coin_flips, relate_like),
      random_form("Multinomial input | dtype:dtype=6 sample_size:int=1 seed:real | output", drawn_classes, nullptr),
  });
  return forms;
}

}  // namespace symgraph::onnx
