#include "symgraph/engine/cpu/recurrent/cells.hpp"

#include "symgraph/engine/cpu/highway_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "symgraph/engine/cpu/recurrent/cells.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "symgraph/engine/cpu/vector_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace symgraph::host::HWY_NAMESPACE {
namespace {

/// One vector of a row, or what is left of the row.
struct Lanes {
  int64_t first;
  int64_t width;

  HWY_INLINE Vector operator()(const float* row, int gate = 0) const {
    const float* at = row + gate * width + first;
    return first + lanes <= width ? hn::LoadU(Tag(), at) : hn::LoadN(Tag(), at, width - first);
  }
  HWY_INLINE Vector store(Vector value, float* row, int gate = 0) const {
    float* at = row + gate * width + first;
    first + lanes <= width ? hn::StoreU(value, Tag(), at) : hn::StoreN(value, Tag(), at, width - first);
    return value;
  }
};

HWY_INLINE Vector one() { return hn::Set(Tag(), 1); }
HWY_INLINE Vector logistic(Vector x) { return hn::Div(one(), hn::Add(one(), exp(Tag(), hn::Neg(x)))); }

// The slopes of both functions, from their results.
HWY_INLINE Vector logistic_slope(Vector y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Vector tanh_slope(Vector y) { return hn::NegMulAdd(y, y, one()); }

void step_forward(CellKind cell, const CellRow& row, const float* input, const float* product) {
  const Tag d;
  const CellValues& out = row.values;
  for (Lanes at{0, row.width}; at.first < row.width; at.first += lanes) {
    const auto sum = [&](int gate) HWY_ATTR { return hn::Add(at(input, gate), at(product, gate)); };
    if (cell == CellKind::lstm) {
      const Vector in = at.store(logistic(sum(0)), out[2]);
      const Vector forget = at.store(logistic(sum(1)), out[3]);
      const Vector candidate = at.store(tanh(d, sum(2)), out[4]);
      at.store(logistic(sum(3)), out[5]);
      at.store(hn::MulAdd(forget, at(row.memory), hn::Mul(in, candidate)), out[1]);
    } else if (cell == CellKind::gru) {
      const Vector reset = at.store(logistic(sum(0)), out[1]);
      const Vector update = at.store(logistic(sum(1)), out[2]);
      const Vector recurrent = at.store(at(product, 2), out[4]);
      const Vector candidate = at.store(tanh(d, hn::MulAdd(reset, recurrent, at(input, 2))), out[3]);
      at.store(hn::MulAdd(update, hn::Sub(at(row.hidden), candidate), candidate), out[0]);
    } else {
      at.store(cell == CellKind::tanh ? tanh(d, sum(0)) : at_least(hn::Zero(d), sum(0)), out[0]);
    }
  }
  // In a loop of its own, since one long chain of dependent instructions would leave the processor waiting.
  for (Lanes at{0, row.width}; cell == CellKind::lstm && at.first < row.width; at.first += lanes)
    at.store(hn::Mul(at(out[5]), tanh(d, at(out[1]))), out[0]);
}

HWY_INLINE void lstm_backward(const Lanes& at, const CellRow& row, const CellGradients& d, Vector dh) {
  const Vector in = at(row.values[2]);
  const Vector forget = at(row.values[3]);
  const Vector candidate = at(row.values[4]);
  const Vector out = at(row.values[5]);
  const Vector squashed = tanh(Tag(), at(row.values[1]));
  Vector dc = hn::MulAdd(hn::Mul(dh, out), tanh_slope(squashed), at(d.memory));
  if (d.memory_head != nullptr) dc = hn::Add(dc, at(d.memory_head));
  at.store(hn::Mul(dc, hn::Mul(candidate, logistic_slope(in))), d.input, 0);
  at.store(hn::Mul(dc, hn::Mul(at(row.memory), logistic_slope(forget))), d.input, 1);
  at.store(hn::Mul(dc, hn::Mul(in, tanh_slope(candidate))), d.input, 2);
  at.store(hn::Mul(dh, hn::Mul(squashed, logistic_slope(out))), d.input, 3);
  at.store(hn::Mul(dc, forget), d.memory);
}

HWY_INLINE void gru_backward(const Lanes& at, const CellRow& row, const CellGradients& d, Vector dh) {
  const Vector reset = at(row.values[1]);
  const Vector update = at(row.values[2]);
  const Vector candidate = at(row.values[3]);
  const Vector d_candidate = hn::Mul(hn::NegMulAdd(dh, update, dh), tanh_slope(candidate));
  const Vector d_reset = hn::Mul(d_candidate, hn::Mul(at(row.values[4]), logistic_slope(reset)));
  const Vector d_update = hn::Mul(dh, hn::Mul(hn::Sub(at(row.hidden), candidate), logistic_slope(update)));
  at.store(at.store(d_reset, d.input, 0), d.recurrent, 0);
  at.store(at.store(d_update, d.input, 1), d.recurrent, 1);
  at.store(hn::Mul(at.store(d_candidate, d.input, 2), reset), d.recurrent, 2);
}

void step_backward(CellKind cell, const CellRow& row, const CellGradients& d) {
  const Vector zero = hn::Zero(Tag());
  for (Lanes at{0, row.width}; at.first < row.width; at.first += lanes) {
    const Vector dh = hn::Add(at(d.head), at(d.hidden));
    at.store(cell == CellKind::gru ? hn::Mul(dh, at(row.values[2])) : zero, d.past_product);
    if (cell == CellKind::lstm) {
      lstm_backward(at, row, d, dh);
    } else if (cell == CellKind::gru) {
      gru_backward(at, row, d, dh);
    } else {
      const Vector y = at(row.values[0]);
      at.store(cell == CellKind::tanh ? hn::Mul(dh, tanh_slope(y)) : hn::IfThenElseZero(hn::Gt(y, zero), dh), d.input);
    }
  }
}

CellKernels make_cell_kernels() { return {&step_forward, &step_backward}; }

}  // namespace
}  // namespace symgraph::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace symgraph::host {

HWY_EXPORT(make_cell_kernels);

const CellKernels& cell_kernels() {
  static const CellKernels kernels = SYMGRAPH_DISPATCH(make_cell_kernels)();
  return kernels;
}

}  // namespace symgraph::host
#endif
