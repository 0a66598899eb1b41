"""Operators, generated from the registry."""

from symgraph._array.ndarray import NDArray, apply
from symgraph._base.operators import define_operators

__all__ = ["isfinite", "isinf", "isnan"]
define_operators(globals(), apply)


def isnan(data: NDArray) -> NDArray:
    return data != data


def isinf(data: NDArray) -> NDArray:
    return abs(data) == float("inf")


def isfinite(data: NDArray) -> NDArray:
    return abs(data) < float("inf")
