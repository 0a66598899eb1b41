"""The Python package over the stand-in, whose work stays queued until something waits for it."""

import ctypes

import numpy as np
import pytest
import symgraph as mx

queued = ctypes.CDLL("libcuda-stand-in.so").stand_in_queued
VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


class Producer:
    """Another library's array, whose export does not wait."""

    def __init__(self, array):
        self.capsule = array.__dlpack__()

    def __dlpack__(self, **options):
        return self.capsule


def pending_result(device=0):
    result = mx.nd.array(VALUES, mx.gpu(device)) * 2 + 1
    assert queued() > 0
    return result


@pytest.mark.parametrize(
    "wait",
    [
        mx.nd.NDArray.wait_to_read,
        mx.nd.NDArray.__dlpack__,
        mx.nd.to_dlpack_for_read,
        lambda array: array.__dlpack__(stream=1, max_version=(1, 0)),
        lambda array: mx.nd.waitall(),
    ],
)
@pytest.mark.parametrize("device", [0, 1])
def test_waits_for_the_gpu(wait, device):
    mx.nd.waitall()
    result = pending_result(device)
    wait(result)
    assert queued() == 0
    np.testing.assert_array_equal(result.asnumpy(), VALUES * 2 + 1)


def test_importing_waits_for_the_producer_and_shares_its_memory():
    source = pending_result()
    producer = Producer(source)
    source[:] = source * 10
    assert queued() > 0
    shared = mx.nd.from_dlpack(producer)
    assert queued() == 0
    assert shared.context == mx.gpu(0)
    shared[:] = shared + 1
    np.testing.assert_array_equal(source.asnumpy(), (VALUES * 2 + 1) * 10 + 1)


def test_autograd_on_the_gpu_gives_the_derivative():
    x = mx.nd.array(VALUES, mx.gpu())
    x.attach_grad()
    with mx.autograd.record():
        y = (x * x).sum()
    y.backward()
    np.testing.assert_array_equal(x.grad.asnumpy(), 2 * VALUES)
