"""Values in nested lists, as loops and branches take and give them."""

from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
# One value, or a list or a tuple of such.
Nested: TypeAlias = Any


def flatten(nested: Nested, kind: type[T], what: str) -> list[T]:
    if isinstance(nested, kind):
        return [nested]
    if not isinstance(nested, list | tuple):
        raise TypeError(f"{what} must be a {kind.__name__} or nested lists of them, not {type(nested).__name__}")
    return [value for part in nested for value in flatten(part, kind, what)]


def regroup(values: Iterable[object], like: Nested) -> Nested:
    """The reverse, with lists for tuples."""
    rest = iter(values)
    return [regroup(rest, part) for part in like] if isinstance(like, list | tuple) else next(rest)


def arguments_of(loop_vars: Nested) -> list[Nested]:
    """What the functions of a while loop are called with."""
    if not (arguments := list(loop_vars) if isinstance(loop_vars, list | tuple) else [loop_vars]):
        raise ValueError("loop_vars must have at least one element")
    return arguments


def turn_limit(max_iterations: Any) -> int:
    if max_iterations is None:
        raise ValueError("max_iterations must be given")
    return int(max_iterations)
