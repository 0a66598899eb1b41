"""What scripts and tests that were written for MXNet rely on."""

import os

import numpy as np
import pytest
import symgraph as mx
from symgraph import test_utils as utils

x = mx.sym.var("x")
values = np.array([[0.5, -1.0], [2.0, 3.0]])


def test_the_checks_pass_what_is_right_and_fail_what_is_wrong():
    ones = [np.ones((2, 2))]
    utils.check_symbolic_forward(x * x, [values], [values**2])
    utils.check_symbolic_backward(x * x, {"x": values}, ones, [2 * values], grad_req="add")
    utils.check_numeric_gradient(mx.sym.softmax(x), [values], dtype=np.float64, atol=1e-8)
    halves = {"ctx": mx.cpu(), "x": (2, 3), "type_dict": {"x": np.float16}}
    utils.check_consistency(mx.sym.tanh(x), [halves, {"ctx": mx.cpu(), "x": (2, 3)}])
    for wrong in (
        lambda: utils.check_symbolic_forward(x * x, [values], [values]),
        lambda: utils.check_symbolic_backward(x * x, [values], ones, [values]),
        lambda: utils.check_numeric_gradient(x * mx.sym.BlockGrad(x), [values]),
        lambda: utils.check_consistency([x + 1, x + 2], [halves, halves]),
        lambda: utils.assert_almost_equal(np.float64(1), np.float64(1.0001)),
        lambda: utils.assert_exception(int, ValueError, "1"),
    ):
        with pytest.raises(AssertionError):
            wrong()


def test_the_environment_is_restored():
    with utils.environment({"SYMGRAPH_EXAMPLE": "1", "PATH": None}):
        assert os.environ["SYMGRAPH_EXAMPLE"] == "1" and "PATH" not in os.environ
    assert "SYMGRAPH_EXAMPLE" not in os.environ and "PATH" in os.environ


def test_an_unbroken_run_of_elements_is_a_view():
    array, expected = mx.nd.zeros((2, 3, 4)), np.zeros((2, 3, 4))
    for number, key in enumerate([(1, 2), (0, slice(1, 3)), (0, 0, slice(1, 3)), (-1, ..., 0, slice(None))], 1):
        array[key][:] = expected[key] = number
    array[:, 1][:] = 9
    array.expand_dims(0, inplace=True)[0, 0, 0, 0] = expected[0, 0, 0] = 7
    np.testing.assert_array_equal(array, expected)
    assert array[0, 0, 0].shape == (1,)
    with mx.np_shape():
        assert array[0, 0, 0].shape == ()


def test_zero_is_an_extent_only_within_np_shape():
    for make in (lambda: mx.nd.zeros((0, 2)), lambda: mx.nd.ones(()), lambda: mx.nd.ones(2).tile(0)):
        with pytest.raises(mx.MXNetError, match="np_shape"):
            make()
        with mx.np_shape():
            assert make().size <= 1
    with mx.np_shape():
        assert (mx.sym.var("x", shape=(0, 3)) + 1).infer_shape()[1] == [(0, 3)]


def test_argument_forms():
    array = mx.nd.array(values)
    np.testing.assert_allclose(mx.nd.softmax(array, None, 0), np.exp(values) / np.exp(values).sum(0), rtol=1e-6)
    np.testing.assert_array_equal(array.broadcast_to((3, 2, 2)), [values] * 3)
    np.testing.assert_array_equal(array.pad("constant", (1, 0, 0, 0), 7), [[7, 7], *values])
    np.testing.assert_array_equal(mx.nd.histogram(array, 2)[0], np.histogram(values, 2)[0])
    np.testing.assert_array_equal(mx.nd.contrib.isfinite(mx.nd.array([1, np.inf, np.nan])), [1, 0, 0])
    assert mx.nd.cast(array, "double").dtype == np.float64
    assert mx.nd.uniform(2, 3, out=array) is array and array.min() >= 2
    with pytest.raises(mx.MXNetError, match="divisible"):
        mx.nd.ones(5).split_v2(2)


def test_writes_while_recording_keep_the_gradient():
    a = mx.nd.array([1, 2])
    a.attach_grad()
    with mx.autograd.record():
        rows, product = mx.nd.ones((2, 2)), mx.nd.full(2, 3)
        rows[0] = a * a
        product *= a
        total = rows.sum() + (product * product).sum()
    (gradient,) = mx.autograd.grad(total, a)
    np.testing.assert_array_equal(gradient, [2 + 18, 4 + 36])


def test_backward_needs_a_marked_array():
    with mx.autograd.record():
        result = mx.nd.ones(2) * 2
    with pytest.raises(mx.MXNetError, match="attach_grad"):
        result.backward()


def test_names_and_initialisers():
    with mx.name.NameManager():
        assert [each.name for each in (x >= 1, mx.sym.linalg.gemm2(x, x))] == ["_greater_equal_scalar0", "gemm20"]
    module = mx.mod.Module(mx.sym.LeakyReLU(x, act_type="prelu", name="act"), ["x"], None)
    module.bind([("x", (1, 2))])
    module.init_params()
    np.testing.assert_array_equal(module.get_params()[0]["act_gamma"], [0.25, 0.25])


def test_a_weight_is_unknown_until_its_data_has_a_rank():
    layer = mx.sym.FullyConnected(x, num_hidden=3, no_bias=True)
    assert layer.infer_shape_partial()[0] == [(), ()]
    assert layer.infer_shape_partial(x=(2, 0))[0] == [(2, 0), (3, 0)]


def test_a_prediction_and_its_gradient_share_their_mask():
    executor = mx.sym.Dropout(x, mode="always").simple_bind(mx.cpu(), x=(64,), softmax_label=(64,))
    masks = []
    for _ in range(2):
        masks.append(executor.forward(x=np.ones(64))[0].asnumpy())
        executor.backward()
        np.testing.assert_array_equal(executor.grad_dict["x"], masks[-1])
    assert (masks[0] != masks[1]).any()


def test_the_gradient_of_integers_is_zero():
    indices, stale = mx.nd.array([1], dtype="int32"), mx.nd.array([9], dtype="int32")
    executor = mx.sym.take(x, name="take").bind(mx.cpu(), [mx.nd.array(values), indices], {"take_indices": stale})
    executor.forward(is_train=True)
    executor.backward()
    assert stale.asscalar() == 0


def test_a_reshaped_executor_shares_its_outputs():
    large = (x + 1).simple_bind(mx.cpu(), x=(3,))
    large.reshape(x=(2,)).forward(x=np.array([4, 5]))
    np.testing.assert_array_equal(large.outputs[0], [5, 6, 0])
