#include <algorithm>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

/// Reshape's codes, and two more that only the NumPy forms can ask for.
enum Code : int8_t {
  copy_axis = 0,
  infer_axis = -1,
  copy_rest = -2,
  merge_two = -3,
  split_one = -4,
  drop_axis = -5,
  empty_axis = -6
};

/// Reads Reshape's codes, with a cursor on the input's axes.
class CodeReader {
 public:
  CodeReader(const Rule& r, std::vector<Dim> input) : r_(r), input_(std::move(input)) {}

  std::vector<Dim> read(const std::vector<int64_t>& codes) {
    for (size_t i = 0; i < codes.size(); ++i) {
      if (codes[i] == split_one) {
        require(i + 2 < codes.size(), "the code for a split needs two entries after it");
        split(codes[i + 1], codes[i + 2]);
        i += 2;
      } else {
        read_one(codes[i]);
      }
    }
    while (cursor_ < input_.size()) skip();
    relate_sizes();
    return output_;
  }

 private:
  Dim take() {
    require(cursor_ < input_.size(), "the shape's codes need more than the data's {} axes", input_.size());
    return input_[cursor_++];
  }
  void skip() {
    if (cursor_ < input_.size()) loose_input_.push_back(take());
  }
  void carry(Dim extent) {
    output_.push_back(extent);
    carried_.push_back(extent);
  }

  void read_one(int64_t code) {
    if (code == copy_axis) {
      carry(take());
    } else if (code == copy_rest) {
      while (cursor_ < input_.size()) carry(take());
    } else if (code == merge_two) {
      const Dim first = take();
      carry(first * take());
    } else if (code == drop_axis) {
      r_.same(take(), 1);
    } else {
      require(code != infer_axis || !infers_, "only one entry of the shape may be -1");
      infers_ = infers_ || code == infer_axis;
      loose_output_.push_back(output_.emplace_back(extent(code)));
      skip();
    }
  }

  void split(int64_t first, int64_t second) {
    require((first > 0 || second > 0) && first >= infer_axis && second >= infer_axis && first != 0 && second != 0,
            "the code for a split needs two extents after it, of which one may be -1");
    carry(extent(first));
    carry(extent(second));
    r_.same(take(), output_.end()[-2] * output_.back());
  }

  Dim extent(int64_t code) const {
    return code == infer_axis ? r_.dim() : r_.dim("shape", code == empty_axis ? 0 : code);
  }

  void relate_sizes() {
    if (infers_) {
      // Axes that both sides have cancel, so -1 can be worked out while they are still unknown.
      r_.when_known(carried_, [](const Rule&, const Shape& extents) {
        require(extents.elements() > 0, "-1 cannot be worked out beside an extent of 0");
      });
    } else {
      loose_input_ = input_;
      loose_output_ = output_;
    }
    const Dim count = r_.dim("the number of elements");
    r_.same(count, r_.product(loose_input_));
    r_.same(count, r_.product(loose_output_));
  }

  Rule r_;
  std::vector<Dim> input_;
  std::vector<Dim> output_;
  /// Output axes that are made of input axes, and the axes of either side that are not.
  std::vector<Dim> carried_;
  std::vector<Dim> loose_input_;
  std::vector<Dim> loose_output_;
  size_t cursor_ = 0;
  bool infers_ = false;
};

void relate_codes(const Rule& r, std::vector<int64_t> codes, bool from_the_right) {
  const auto [data, output] = core::relate_same_dtype(r);
  r.when_ranked(data, [=, codes = std::move(codes)](const Rule& r, std::vector<Dim> axes) {
    const auto in_order = [&](auto list) {
      if (from_the_right) std::ranges::reverse(list);
      return list;
    };
    r.same_shape(output, in_order(CodeReader(r, in_order(std::move(axes))).read(in_order(codes))));
  });
}

struct ReshapeOp : Reshape {
  static constexpr std::string_view name = "Reshape",
                                    doc =
                                        "The same elements in another shape. Besides extents, `shape` takes codes: 0 "
                                        "copies an axis, -1 infers one, -2 "
                                        "copies the rest, -3 merges two, and -4 splits one into the next two entries.";
  std::vector<int64_t> target_shape;
  bool keep_highest = false;

  static void traits(Traits& t) { t.keeps_terms = true; }
  void fields(Fields& f) {
    f("shape", shape, "Extents and codes.").at_least(split_one);
    f("reverse", reverse, "Read the codes from the right.");
    f("target_shape", target_shape, "Used if `shape` is empty: extents, of which one may be 0 to infer it.")
        .at_least(0);
    f("keep_highest", keep_highest, "Replace the first entry of target_shape by the data's first extent.");
  }

  std::vector<int64_t> codes() const {
    std::vector<int64_t> list = shape.empty() ? target_shape : shape;
    if (shape.empty()) std::ranges::replace(list, 0, infer_axis);
    if (shape.empty() && keep_highest && !list.empty()) list[0] = copy_axis;
    return list;
  }

  void relate(const Rule& r) const { relate_codes(r, codes(), reverse && !shape.empty()); }
  static Symbol expand(const Expansion& e) { return core::reshape_to(e.input(), e.output_type().shape); }
};

template <bool takes_codes>
struct NumpyReshape {
  static constexpr std::string_view name = takes_codes ? "_npx_reshape" : "_np_reshape";
  static constexpr std::string_view doc =
      takes_codes
          ? "_np_reshape with codes: -2 copies an axis, -3 drops one of extent 1, -4 copies the rest, -5 merges "
            "two, and -6 splits one into the next two entries."
          : "The same elements in another shape.";
  enum class Order : uint8_t { row_major };
  std::vector<int64_t> newshape;
  bool reverse = false;
  Order order = Order::row_major;

  void fields(Fields& f) {
    f("newshape", newshape, "Extents, of which one may be -1 to infer it.").required().at_least(takes_codes ? -6 : -1);
    if (takes_codes) f("reverse", reverse, "Read the codes from the right.");
    f("order", order, {"C"}, "Elements are in row-major order.");
  }
  void relate(const Rule& r) const {
    constexpr std::array meanings{empty_axis, infer_axis, copy_axis, drop_axis, copy_rest, merge_two, split_one};
    std::vector<int64_t> codes = newshape;
    for (int64_t& code : codes) code = code > 0 ? code : int64_t{meanings.at(-code)};
    relate_codes(r, std::move(codes), reverse);
  }
  static Symbol expand(const Expansion& e) { return ReshapeOp::expand(e); }
};

struct FedReshape {
  static constexpr std::string_view name = "_fed_reshape", doc = "Reshape, with codes that a tensor supplies.";
  FedList<int64_t> shape;

  void fields(Fields& f) { f("shape", shape, "Extents and codes.").at_least(split_one); }
  void relate(const Rule& r) const {
    const auto [data, output] = core::relate_same_dtype(r);
    if (shape.fed) return;
    r.when_ranked(data, [this, output](const Rule& r, const std::vector<Dim>& axes) {
      r.same_shape(output, CodeReader(r, axes).read(shape.values()));
    });
  }
  static Symbol expand(const Expansion& e) { return ReshapeOp::expand(e); }
};

struct DynamicReshape {
  static constexpr std::string_view
      name = "_contrib_dynamic_reshape",
      doc = "Reshape, with its codes in a vector. Even the output's rank depends on the data.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    r.input("data", t, r.dims());
    r.input("shape", r.type(numeric), {r.dim()});
    const Dims output = r.dims();
    r.same(r.rank(output), r.run_time_dim());
    r.output(t, output);
  }
  static Symbol expand(const Expansion& e) { return make(FedReshape{e.input("shape")}, {e.input("data")}); }
};

struct SizeAt {
  static constexpr std::string_view name = "size_at", doc = "The extent of an axis, as an int64 scalar.";
  int64_t axis = 0;

  void fields(Fields& f) { f("axis", axis, "The axis.").required(); }
  void relate(const Rule& r) const {
    const Dims data = r.dims();
    r.input("data", r.type(any_dtype), data);
    r.around(data, axis);
    r.output(r.type(DType::int64), Shape());
  }
  Symbol expand(const Expansion& e) const {
    const Shape& shape = e.input().shape();
    return core::full({}, static_cast<double>(shape[normalize_axis(axis, shape.size())]), DType::int64);
  }
};

struct Flatten {
  static constexpr std::string_view name = "Flatten", doc = "Keeps the first axis and merges the others.";

  static void traits(Traits& t) { t.keeps_terms = true; }
  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dim batch = r.dim("batch");
    const Dims rest = r.dims();
    r.input("data", t, {batch, rest});
    r.output(t, {batch, r.elements(rest)});
  }
  static Symbol expand(const Expansion& e) { return core::reshape_to(e.input(), e.output_type().shape); }
};

struct Transpose {
  static constexpr std::string_view name = "transpose", doc = "Reorders the axes.";
  std::vector<int64_t> axes;

  void fields(Fields& f) { f("axes", axes, "The data's axis for each axis of the output; empty reverses them."); }

  AxisOrder order(size_t rank) const {
    AxisOrder order = row_major(static_cast<int>(rank));
    if (axes.empty()) return {order.rbegin(), order.rend()};
    AxisOrder chosen;
    for (const int64_t axis : axes) chosen.push_back(normalize_axis(axis, rank));
    require(std::ranges::is_permutation(chosen, order), "axes must list each axis once");
    return chosen;
  }

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = axes.empty() ? r.dims() : r.join(r.dims(axes.size()));
    const Dims output = r.dims();
    r.input("data", t, data);
    r.output(t, output);
    r.same(r.rank(data), r.rank(output));
    r.when_ranked(data, [this, output](const Rule& r, const std::vector<Dim>& extents) {
      std::vector<Dim> permuted;
      for (const int axis : order(extents.size())) permuted.push_back(extents[axis]);
      r.same_shape(output, permuted);
    });
  }
  View prepare(const Binder& b) const { return b.input().transposed(order(b.input().rank())); }
  void gradient(Backward& g) const { g.set(0, core::permute(g.output_grad(), inverse(order(g.input().rank())))); }
};

}  // namespace

Symbol reshape(const Symbol& data, const Reshape& attributes, Name name) {
  return make(ReshapeOp{attributes}, {data}, name);
}

Symbol dynamic_reshape(const Symbol& data, const Symbol& shape, Name name) {
  return make(DynamicReshape{}, {data, shape}, name);
}

Symbol size_at(const Symbol& data, int64_t axis, Name name) { return make(SizeAt{axis}, {data}, name); }

Symbol flatten(const Symbol& data, Name name) { return make(Flatten{}, {data}, name); }

Symbol transpose(const Symbol& data, const std::vector<int64_t>& axes, Name name) {
  return make(Transpose{axes}, {data}, name);
}

void add_reshape_ops(Registry& ops) {
  ops.add<ReshapeOp>({"reshape"});
  ops.add<NumpyReshape<false>>();
  ops.add<NumpyReshape<true>>({"_npi_reshape"});
  ops.add<DynamicReshape>();
  ops.add<SizeAt>();
  ops.add<Flatten>({"flatten", "_npx_batch_flatten"});
  ops.add<Transpose>({"_np_transpose", "_npi_transpose"});
}

}  // namespace symgraph
