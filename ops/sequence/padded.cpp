// Operators on batches of sequences that are padded to one length.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/indexing/axes.hpp"
#include "symgraph/ops/sequence.hpp"

namespace symgraph {
namespace {

struct Padded {
  bool use_sequence_length = false;
  int64_t axis = 0;

  void fields(Fields& f) {
    f("use_sequence_length", use_sequence_length, "Take each sequence's length as an input; otherwise none is padded.");
    f("axis", axis, "The time axis, 0 or 1. The other of the two is the batch.").between(0, 1);
  }
  void relate(const Rule& r, bool keeps_time = true) const {
    const Type t = r.type(any_dtype);
    const Dim time = r.dim("time");
    const Dim batch = r.dim("batch");
    const Dims rest = r.dims();
    const Pattern data = axis == 0 ? Pattern{time, batch, rest} : Pattern{batch, time, rest};
    r.input("data", t, data);
    if (use_sequence_length) r.input("sequence_length", r.type(numeric), {batch});
    r.output(t, keeps_time ? data : Pattern{batch, rest});
  }

  int time_axis() const { return static_cast<int>(axis); }
  int64_t steps(const Expansion& e) const { return e.input().shape()[axis]; }

  /// A vector that broadcasts against the data, along time or along the batch.
  Symbol by_step(const Expansion& e, const Symbol& vector) const {
    return core::along_axis(vector, time_axis(), e.input().rank());
  }
  Symbol by_sequence(const Expansion& e, const Symbol& vector) const {
    return core::along_axis(vector, 1 - time_axis(), e.input().rank());
  }

  /// The data at the given steps of each sequence. With time and batch merged, one index moves a whole row.
  Symbol at_steps(const Expansion& e, const Symbol& step) const {
    const Shape& shape = e.input().shape();
    const Symbol sequence = by_sequence(e, core::positions({shape[1 - axis]}));
    const auto stride = static_cast<double>(shape[1]);
    const Symbol row = axis == 0 ? step * stride + sequence : sequence * stride + step;
    return take_entries(merge_leading(e.input(), 2), row, 0, e.output_type().shape);
  }
};

struct SequenceMaskOp : Padded {
  static constexpr std::string_view name = "SequenceMask",
                                    doc = "Replaces the steps past each sequence's length by a value.";
  double value = 0;

  void fields(Fields& f) {
    Padded::fields(f);
    f("value", value, "The value.");
    std::swap(f.list.back(), f.list.end()[-2]);  // MXNet's order, which positional arguments follow.
  }
  Symbol expand(const Expansion& e) const {
    if (!use_sequence_length) return e.input();
    const Symbol length = by_sequence(e, core::as(DType::int64, e.input(1)));
    const Symbol within = core::as(DType::boolean, less(by_step(e, core::positions({steps(e)})), length));
    return core::select(within, e.input(), core::full({}, value, e.input().dtype()));
  }
};

struct SequenceLast : Padded {
  static constexpr std::string_view name = "SequenceLast", doc = "The last step of each sequence.";

  void relate(const Rule& r) const { Padded::relate(r, false); }
  Symbol expand(const Expansion& e) const {
    if (!use_sequence_length) {
      require(steps(e) > 0, "an empty sequence has no last step");
      return core::reshape_to(core::slice_along(e.input(), time_axis(), steps(e) - 1, 1), e.output_type().shape);
    }
    const Symbol last = core::as(DType::int64, e.input(1)) - 1;
    return at_steps(e, by_sequence(e, core::checked_index(last, steps(e), "a sequence's length less one")));
  }
};

struct SequenceReverse : Padded {
  static constexpr std::string_view name = "SequenceReverse",
                                    doc = "Reverses each sequence, and leaves its padding in place.";

  Symbol expand(const Expansion& e) const {
    if (!use_sequence_length) return reverse(e.input(), {axis});
    const Symbol length = by_sequence(e, core::checked_index(e.input(1), steps(e) + 1, "a sequence's length"));
    const Symbol step = by_step(e, core::positions({steps(e)}));
    return at_steps(e, core::select(less(step, length), length - 1 - step, step));
  }
};

}  // namespace

Symbol sequence_mask(const Symbol& data, const Symbol& lengths, const SequenceMask& attributes, Name name) {
  return make(SequenceMaskOp{{true, attributes.axis}, attributes.value}, {data, lengths}, name);
}

Symbol sequence_last(const Symbol& data, const Symbol& lengths, int64_t axis, Name name) {
  return make(SequenceLast{{true, axis}}, {data, lengths}, name);
}

Symbol sequence_reverse(const Symbol& data, const Symbol& lengths, int64_t axis, Name name) {
  return make(SequenceReverse{{true, axis}}, {data, lengths}, name);
}

void add_padded_sequence_ops(Registry& ops) {
  ops.add<SequenceMaskOp>({"_npx_sequence_mask"});
  ops.add<SequenceLast>();
  ops.add<SequenceReverse>();
}

}  // namespace symgraph
