"""Loops and branches over arrays. They are Python's own, so autograd records the turns that run."""

from collections.abc import Callable
from typing import SupportsInt

from symgraph._array.ndarray import NDArray
from symgraph._base.nesting import Nested, arguments_of, flatten, regroup, turn_limit


def _stacked(turns: list[Nested], length: int) -> Nested:
    """Each output along a new first axis, padded with zeros."""
    stacks = []
    for values in zip(*(flatten(turn, NDArray, "the outputs") for turn in turns), strict=True):
        stack = NDArray._apply("stack", *values)
        if length > len(values):
            shape, dtype = (length - len(values), *values[0].shape), stack._tensor.dtype.name
            stack = NDArray._apply(
                "concat", stack, NDArray._apply("_zeros", shape=shape, dtype=dtype, ctx=stack.context), dim=0
            )
        stacks.append(stack)
    return regroup(stacks, turns[0]) if turns else []


def _next_states(given: Nested, before: Nested) -> Nested:
    new, old = flatten([] if given is None else given, NDArray, "the next states"), flatten(before, NDArray, "states")
    if len(new) != len(old):
        raise ValueError(f"the body gives {len(new)} states, but gets {len(old)}")
    return regroup(new, before)


def foreach(
    body: Callable[[Nested, Nested], tuple[Nested, Nested]], data: Nested, init_states: Nested, name: str = ""
) -> tuple[Nested, Nested]:
    """Runs `outputs, states = body(items, states)` along the first axis of `data`, and stacks the outputs."""
    sequences = flatten(data, NDArray, "data")
    if len(lengths := {len(sequence) for sequence in sequences}) != 1:
        raise ValueError(f"the sequences must have one length, not {sorted(lengths)}")
    turns, states = [], init_states
    for index in range(lengths.pop()):
        outputs, given = body(regroup((sequence[index] for sequence in sequences), data), states)
        turns.append([] if outputs is None else outputs)
        states = _next_states(given, states)
    return _stacked(turns, len(turns)), states


def while_loop(
    cond: Callable[..., object],
    func: Callable[..., tuple[Nested, Nested]],
    loop_vars: Nested,
    max_iterations: SupportsInt | None = None,
    name: str = "",
) -> tuple[Nested, Nested]:
    """Runs `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)`. The outputs are padded with zeros; if no
    turn runs, there are none."""
    turns: list[Nested] = []
    limit = turn_limit(max_iterations)
    while len(turns) < limit and cond(*arguments_of(loop_vars)):
        outputs, given = func(*arguments_of(loop_vars))
        turns.append([] if outputs is None else outputs)
        loop_vars = _next_states(given, loop_vars)
    return _stacked(turns, limit), loop_vars


def cond(pred: object, then_func: Callable[[], Nested], else_func: Callable[[], Nested], name: str = "") -> Nested:
    """`then_func()` if the one element of `pred` is not 0, and else `else_func()`."""
    return then_func() if pred else else_func()
