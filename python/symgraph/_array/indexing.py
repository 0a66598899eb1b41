"""Which elements an index picks. NumPy reads the keys."""

from typing import Any

import numpy as np

from symgraph._base.types import Array, Shape

_BASIC = (int, np.integer, slice, type(None), type(...))


def numpy_key(key: object) -> Any:
    """The key with its arrays and lists as NumPy indices, which cannot be floats."""
    if isinstance(key, tuple):
        return tuple(map(numpy_key, key))
    if isinstance(key, list) or (hasattr(key, "__array__") and not isinstance(key, np.generic)):
        indices = np.asarray(key)
        return indices if indices.dtype == bool else indices.astype(np.int64)
    return key


def run_of(shape: Shape, key: object) -> tuple[range, Shape] | None:
    """The row-major positions and the shape of what the key picks, if that is one unbroken run."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, bool) or not isinstance(part, _BASIC) for part in parts):
        return None
    whole = np.empty(shape, np.uint8)  # Never touched, so it costs addresses only.
    picked = whole[parts if ... in parts else (*parts, ...)]
    if not picked.flags.c_contiguous:
        return None
    start = picked.ctypes.data - whole.ctypes.data if picked.size else 0
    return range(start, start + picked.size), picked.shape


def positions_of(shape: Shape, key: object) -> Array:
    """The row-major position of each element that the key picks."""
    if run := run_of(shape, key):
        return np.arange(run[0].start, run[0].stop).reshape(run[1])
    # Each axis adds its part, which takes no more memory than what is picked.
    parts = numpy_key(key)
    positions, stride = np.broadcast_to(np.int64(0), shape)[parts], 1
    for axis in reversed(range(len(shape))):
        offsets = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis)) * stride
        positions = positions + np.broadcast_to(offsets, shape)[parts]
        stride *= shape[axis]
    return np.asarray(positions)
