#include <algorithm>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/loss/classes.hpp"
#include "symgraph/ops/loss_layers.hpp"
#include "symgraph/ops/losses.hpp"

namespace symgraph {
namespace {

using core::SameType;

struct SmoothL1 : SameType<floating> {
  static constexpr std::string_view
      name = "smooth_l1",
      doc = "(sigma * x)^2 / 2 up to |x| = 1 / sigma^2, and |x| - 1 / (2 * sigma^2) from there.";
  double sigma = 1;

  void fields(Fields& f) { f("scalar", sigma, "Sigma."); }
  Expr prepare(const Binder& b) const {
    const Expr size = math::abs(b.input());
    const double curvature = sigma * sigma;
    return math::select(size > 1 / curvature, size - 0.5 / curvature, size * size * (0.5 * curvature));
  }
  void gradient(Backward& g) const {
    const Symbol slope = clip(core::widen(g.input()) * (sigma * sigma), -1, 1);
    g.set(0, core::as(g.input().dtype(), slope * core::widen(g.output_grad())));
  }
};

struct MakeLossOp : MakeLoss, SameType<floating> {
  static constexpr std::string_view
      name = "MakeLoss",
      doc = "The input itself. Its gradient is grad_scale everywhere, normalised, whatever the head gradient is.";

  void fields(Fields& f) {
    f("grad_scale", grad_scale, "The gradient.");
    f("valid_thresh", valid_thresh, "Elements above this are valid.");
    f("normalization", normalization, {"null", "batch", "valid"},
      "Divide the gradient by nothing, by the product of all extents but the last, or by the number of valid "
      "elements.");
  }
  void traits(Traits& t) const {
    t.is_loss_layer = true;
    t.only_watches = grad_scale == 0;
    t.rescale_loss = [this](const Symbol& data, Fraction mean) -> Fraction {
      const Symbol x = core::widen(data);
      if (x.shape().elements() > 1 && normalization == LossNormalization::valid) {
        mean = {x, greater(x, valid_thresh)};
      } else if (x.shape().elements() > 1 && x.rank() > 1 && normalization == LossNormalization::batch) {
        // For a vector, the layer itself divides by 1.
        mean = {x, core::as_count(x.shape().sub(0, x.rank() - 1).elements())};
      }
      return {mean.total * grad_scale, mean.count};
    };
  }
  static View prepare(const Binder& b) { return b.input(); }
  void gradient(Backward& g) const {
    const Symbol data = core::widen(g.input());
    Symbol scale = core::full({}, grad_scale, data.dtype());
    if (normalization == LossNormalization::batch) {
      scale = scale / static_cast<double>(data.shape().sub(0, std::max(data.rank() - 1, 0)).elements());
    } else if (normalization == LossNormalization::valid) {
      scale = scale / maximum(core::sum_over(greater(data, valid_thresh), row_major(data.rank())), 1);
    }
    g.set(0, core::broadcast_to(core::as(g.input().dtype(), scale), data.shape()));
  }
};

struct PlainMakeLoss : SameType<floating> {
  static constexpr std::string_view name = "make_loss",
                                    doc = "The input itself. Its gradient is 1, whatever the head gradient is.";

  static void traits(Traits& t) { t.is_loss_layer = true; }
  static Symbol expand(const Expansion& e) { return make_loss(e.input()); }
};

}  // namespace

Symbol smooth_l1(const Symbol& x, double sigma, Name name) { return make(SmoothL1{{}, sigma}, {x}, name); }

Symbol make_loss(const Symbol& data, const MakeLoss& attributes, Name name) {
  return make(MakeLossOp{attributes}, {data}, name);
}

void add_make_loss_ops(Registry& ops) {
  ops.add<SmoothL1>({"_npx_smooth_l1"});
  ops.add<MakeLossOp>();
  ops.add<PlainMakeLoss>();
}

}  // namespace symgraph
