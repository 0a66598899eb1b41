// MXNet's ordering operators, whose indices are floats by default.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/indexing/axes.hpp"

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;
using Axis = std::optional<int64_t>;

/// Cuts a shape at the axis that is ordered. Without one, all the elements make one axis.
Rule::Around around_axis(const Rule& r, Dims data, Axis axis) {
  return r.around(axis ? data : r.join({r.elements(data)}), axis.value_or(0));
}

/// The same for a value.
struct Keys {
  Keys(const Symbol& data, Axis given)
      : values(given ? data : merge_leading(data, data.rank())),
        axis(normalize_axis(given.value_or(0), values.rank())) {}

  int64_t extent() const { return values.shape()[axis]; }
  Symbol first(int64_t count, bool ascending) const { return core::sorted_indices(values, axis, !ascending, count); }
  Symbol at(const Symbol& indices) const { return core::gather(values, indices, axis); }

  Symbol values;
  int axis;
};

struct Ordering : Sort {
  void fields(Fields& f) {
    f("axis", axis, "The axis; None orders all the elements as one vector.");
    f("is_ascend", is_ascend, "Put the least first.");
  }
};

struct SortOp : Ordering {
  static constexpr std::string_view name = "sort", doc = "Sorts an axis. NaN ranks above every number.";

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    const auto [before, extent, after] = around_axis(r, data, axis);
    r.output(t, {before, extent, after});
  }
  Symbol expand(const Expansion& e) const {
    const Keys keys(e.input(), axis);
    return keys.at(keys.first(keys.extent(), is_ascend));
  }
};

struct Argsort : Ordering {
  static constexpr std::string_view name = "argsort", doc = "The indices that sort an axis. Ties keep their order.";
  DType dtype = DType::float32;

  void fields(Fields& f) {
    Ordering::fields(f);
    f("dtype", dtype, "The dtype of the indices, which must hold them exactly.");
  }
  void relate(const Rule& r) const {
    const Dims data = r.dims();
    r.input("data", r.type(any_dtype), data);
    const auto [before, extent, after] = around_axis(r, data, axis);
    r.output(r.type(dtype), {before, extent, after});
    core::require_exact_indices(r, r.type(dtype), extent);
  }
  Symbol expand(const Expansion& e) const {
    const Keys keys(e.input(), axis);
    return as(dtype, keys.first(keys.extent(), is_ascend));
  }
};

struct TopkOp : TopKAlong {
  static constexpr std::string_view name = "topk",
                                    doc = "The k greatest or least entries of an axis. Ties go to the lower index.";
  enum class Returned : uint8_t { value, indices, mask, both };
  Returned ret_typ = Returned::indices;
  DType dtype = DType::float32;

  void fields(Fields& f) {
    f("axis", axis, "The axis; None chooses among all the elements.");
    f("k", k, "How many; all, if it is not positive.");
    f("ret_typ", ret_typ, {"value", "indices", "mask", "both"},
      "What to output; a mask is like the data, with ones at the chosen entries.");
    f("is_ascend", is_ascend, "Choose the least.");
    f("dtype", dtype, "The dtype of the indices, which must hold them exactly.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    const auto [before, extent, after] = around_axis(r, data, axis);
    const Dims chosen = r.join({before, k > 0 ? r.dim("k", k) : extent, after});
    r.when_known({extent}, [this](const Rule&, const Shape& known) {
      require(k <= known[0], "k is {}, but there are only {} entries", k, known[0]);
    });
    const bool both = ret_typ == Returned::both;
    if (ret_typ == Returned::mask) r.output(t, data);
    if (ret_typ == Returned::value || both) r.output(t, chosen, both ? "output0" : "output");
    if (ret_typ == Returned::indices || both) {
      r.output(r.type(dtype), chosen, both ? "output1" : "output");
      core::require_exact_indices(r, r.type(dtype), extent);
    }
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const Keys keys(e.input(), axis);
    const Symbol indices = keys.first(k > 0 ? k : keys.extent(), is_ascend);
    if (ret_typ == Returned::value) return {keys.at(indices)};
    if (ret_typ == Returned::indices) return {as(dtype, indices)};
    if (ret_typ == Returned::both) return {keys.at(indices), as(dtype, indices)};
    const Symbol ones = core::full(indices.shape(), 1, e.input().dtype());
    return {reshape_to(core::scatter_add(ones, indices, keys.axis, keys.extent()), e.input().shape())};
  }
};

template <bool least, bool numpy>
struct ArgExtremeOp : ArgExtreme {
  static constexpr std::string_view name =
      least ? (numpy ? "_npi_argmin" : "argmin") : (numpy ? "_npi_argmax" : "argmax");
  static constexpr std::string_view doc =
      numpy ? (least ? "The int64 index of the first minimum or NaN." : "The int64 index of the first maximum or NaN.")
      : least ? "The index of the first minimum or NaN, in the data's dtype, which must hold it exactly."
              : "The index of the first maximum or NaN, in the data's dtype, which must hold it exactly.";

  void fields(Fields& f) {
    f("axis", axis, "The axis; None gives one index into all the elements.");
    f("keepdims", keepdims, "Keep the reduced axes, with an extent of 1.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims data = r.dims();
    const Dims output = r.dims();
    r.input("data", t, data);
    const Type index = numpy ? r.type(DType::int64) : t;
    r.output(index, output);
    const auto [before, extent, after] = around_axis(r, data, axis);
    if (keepdims && !axis) {
      r.when_ranked(
          data, [output](const Rule& r, const std::vector<Dim>& axes) { r.same_shape(output, Shape(axes.size(), 1)); });
    } else if (keepdims) {
      r.same_shape(output, {before, 1, after});
    } else {
      r.same_shape(output, numpy ? r.join({before, after}) : at_least_vector(r, {before, after}));
    }
    core::require_exact_indices(r, index, extent);
    r.when_known({extent},
                 [](const Rule&, const Shape& known) { require(known[0] > 0, "an empty axis has no extreme"); });
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& data = e.input();
    // NaN sorts as the greatest, so the least float is sought as the greatest of the negated ones.
    const bool negated = least && is_floating(data.dtype());
    const Symbol index = Keys(negated ? -data : data, axis).first(1, least && !negated);
    return reshape_to(as(e.output_type().dtype, index), e.output_type().shape);
  }
};

struct ArgmaxChannel {
  static constexpr std::string_view name = "argmax_channel", doc = "argmax along axis 1.";
  ArgExtremeOp<false, false> along_channels{{.axis = 1}};

  void relate(const Rule& r) const { along_channels.relate(r); }
  Symbol expand(const Expansion& e) const { return along_channels.expand(e); }
};

}  // namespace

Symbol sort(const Symbol& data, const Sort& attributes, Name name) { return make(SortOp{{attributes}}, {data}, name); }

Symbol argsort(const Symbol& data, const Sort& attributes, Name name) {
  return make(Argsort{{attributes}, DType::int64}, {data}, name);
}

Symbol top_k_along(const Symbol& data, const TopKAlong& attributes, Name name) {
  return make(TopkOp{attributes, TopkOp::Returned::both, DType::int64}, {data}, name);
}

Symbol argmax(const Symbol& data, const ArgExtreme& attributes, Name name) {
  return make(ArgExtremeOp<false, true>{attributes}, {data}, name);
}

Symbol argmin(const Symbol& data, const ArgExtreme& attributes, Name name) {
  return make(ArgExtremeOp<true, true>{attributes}, {data}, name);
}

void add_ordering_ops(Registry& ops) {
  ops.add<SortOp>({"_npi_sort"});
  ops.add<Argsort>({"_npi_argsort"});
  ops.add<TopkOp>({"_npx_topk"});
  ops.add<ArgExtremeOp<false, false>>();
  ops.add<ArgExtremeOp<true, false>>();
  ops.add<ArgExtremeOp<false, true>>();
  ops.add<ArgExtremeOp<true, true>>();
  ops.add<ArgmaxChannel>();
}

}  // namespace symgraph
