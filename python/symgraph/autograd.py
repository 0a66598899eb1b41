"""Gradients of what was computed on arrays."""

from symgraph import _core
from symgraph._array import tape as _tape
from symgraph._array.autograd import (
    Function,
    backward,
    grad,
    is_recording,
    is_training,
    mark_variables,
    pause,
    predict_mode,
    record,
    set_recording,
    set_training,
    train_mode,
)
from symgraph._array.ndarray import NDArray
from symgraph._symbol.symbol import Symbol

__all__ = [
    "Function", "NDArray", "Symbol", "backward", "get_symbol", "grad", "is_recording", "is_training", "mark_variables",
    "pause", "predict_mode", "record", "set_recording", "set_training", "train_mode",
]  # fmt: skip


def get_symbol(x: NDArray) -> Symbol:
    """The record of an array."""
    origin = x._origin()
    return Symbol(_tape.symbol_of(origin) if origin else _core.concrete(x._tensor))
