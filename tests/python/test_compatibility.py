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
