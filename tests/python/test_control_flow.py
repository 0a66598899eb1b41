"""Loops and branches give the same on arrays, in a block and as a bound graph."""

import numpy as np
import pytest
import symgraph as mx
from numpy.testing import assert_allclose, assert_array_equal


class Horner(mx.gluon.HybridBlock):
    """A polynomial at x, halved until it is below 1 and then negated if x is."""

    def hybrid_forward(self, ops, coefficients, x):
        partial, value = ops.contrib.foreach(lambda c, total: ([total], total * x + c), coefficients, x * 0)
        seen, (value,) = ops.contrib.while_loop(lambda v: v >= 1, lambda v: (v, [v / 2]), [value], max_iterations=6)
        return ops.contrib.cond(x < 0, lambda: -value, lambda: value), [partial[0], seen]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(("x", "value", "slope"), [(2, 11 / 16, 6 / 16), (-3, -6 / 8, 4 / 8)])
def test_values_and_gradients(hybrid, x, value, slope):
    block, coefficients, point = Horner(), mx.nd.array([1, 2, 3]), mx.nd.array([x])
    block.hybridize(hybrid)
    point.attach_grad()
    for _ in range(3):
        with mx.autograd.record():
            result, (partial, seen) = block(coefficients, point)
        result.backward()
        assert (result.asscalar(), point.grad.asscalar()) == (value, slope)
    assert_array_equal(partial.asnumpy(), [[0], [1], [x + 2]])
    assert seen.shape == (6, 1)
    assert_array_equal(seen.asnumpy()[4:], 0)


def test_a_saved_graph_runs():
    graph = Horner()(mx.sym.var("coefficients"), mx.sym.var("x"))[0]
    loaded = mx.sym.load_json(graph.tojson())
    assert loaded.tojson() == graph.tojson()
    assert loaded.eval(coefficients=mx.nd.array([1, 2, 3]), x=mx.nd.array([2]))[0].asscalar() == 11 / 16


def test_a_module_trains_weights_that_a_body_makes():
    def step(item, total):
        return [], total + mx.sym.FullyConnected(item, num_hidden=1, no_bias=True, name="fc")

    data = mx.sym.swapaxes(mx.sym.var("data"), 0, 1)
    total = mx.sym.contrib.foreach(step, data, mx.sym.zeros((0, 1)))[1]
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(total, name="softmax"))
    samples = np.random.default_rng(0).normal(size=(64, 3, 2))
    batches = mx.io.NDArrayIter(samples, samples.sum(1) @ [2, -1], batch_size=16)
    module.fit(batches, eval_metric="mse", optimizer_params={"learning_rate": 0.1}, num_epoch=20)
    assert_allclose(module.get_params()[0]["fc_weight"].asnumpy(), [[2, -1]], atol=1e-3)


@pytest.mark.parametrize(("ops", "x"), [(mx.nd, mx.nd.ones((1,))), (mx.sym, mx.sym.var("x"))])
def test_mistakes_are_named(ops, x):
    with pytest.raises(ValueError, match="max_iterations"):
        ops.contrib.while_loop(lambda v: v, lambda v: (v, v), x)
    with pytest.raises(TypeError, match="the next states must be"):
        ops.contrib.foreach(lambda item, state: (item, 3), x, x)
    with pytest.raises((ValueError, mx.base.MXNetError), match="gives 2 states, but gets 1"):
        ops.contrib.foreach(lambda item, state: (item, [state, state]), x, [x])
    with pytest.raises(ZeroDivisionError):
        ops.contrib.cond(x, lambda: 1 / 0, lambda: x)
