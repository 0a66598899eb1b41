"""Operators, generated from the registry."""

from symgraph._array.control_flow import cond, foreach, while_loop
from symgraph._array.ndarray import NDArray, apply
from symgraph._base.operators import define_operators

__all__ = ["cond", "foreach", "isfinite", "isinf", "isnan", "while_loop"]
define_operators(globals(), apply)


def isnan(data: NDArray) -> NDArray:
    return data != data


def isinf(data: NDArray) -> NDArray:
    return abs(data) == float("inf")


def isfinite(data: NDArray) -> NDArray:
    return abs(data) < float("inf")
