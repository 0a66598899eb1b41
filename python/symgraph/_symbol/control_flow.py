"""Loops and branches in a graph. Each function is called once, on symbols."""

from collections.abc import Callable, Sequence
from typing import SupportsInt

from symgraph import _core
from symgraph._base.nesting import Nested, arguments_of, flatten, regroup, turn_limit
from symgraph._base.scopes import AttrScope
from symgraph._symbol.symbol import Symbol

Handles = Sequence[_core.Symbol]


def _handles(nested: Nested, what: str) -> Handles:
    return [symbol._handle for symbol in flatten([] if nested is None else nested, Symbol, what)]


def _symbols(handles: Handles, like: Nested) -> Nested:
    return regroup(map(Symbol, handles), [] if like is None else like)


def _pair(result: tuple[Nested, Nested]) -> tuple[Nested, Nested]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("a loop's body must return two things: its outputs, and its next states")
    return result


def _numbered(name: str, *parts: str) -> str:
    """MXNet counts subgraphs by name, over the whole process."""
    counts = AttrScope._subgraph_names
    for part in parts:
        counts[name + part] += 1
    return f"{name}{counts[name + parts[0]] - 1}"


def foreach(
    body: Callable[[Nested, Nested], tuple[Nested, Nested]], data: Nested, init_states: Nested, name: str = "foreach"
) -> tuple[Nested, Nested]:
    """Runs `outputs, states = body(items, states)` along the first axis of `data`, and stacks the outputs."""
    given: list[Nested] = []

    def turn(items: Handles, states: Handles) -> tuple[Handles, Handles]:
        given.extend(_pair(body(_symbols(items, data), _symbols(states, init_states))))
        return _handles(given[0], "the outputs"), _handles(given[1], "the next states")

    stacks, last = _core.scan(turn, _handles(data, "data"), _handles(init_states, "init_states"), _numbered(name, ""))
    return _symbols(stacks, given[0]), _symbols(last, init_states)


def while_loop(
    cond: Callable[..., Symbol],
    func: Callable[..., tuple[Nested, Nested]],
    loop_vars: Nested,
    max_iterations: SupportsInt | None = None,
    name: str = "while_loop",
) -> tuple[Nested, Nested]:
    """Runs `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)`. The outputs are padded with zeros."""
    arguments, limit = arguments_of(loop_vars), turn_limit(max_iterations)
    given: list[Nested] = []

    def goes_on(states: Handles) -> _core.Symbol:
        return _core.group(_handles(cond(*_symbols(states, arguments)), "the condition"))

    def turn(states: Handles) -> tuple[Handles, Handles]:
        given.extend(_pair(func(*_symbols(states, arguments))))
        return _handles(given[0], "the outputs"), _handles(given[1], "the next loop_vars")

    first = _handles(loop_vars, "loop_vars")
    stacks, last = _core.while_loop(goes_on, turn, first, limit, _numbered(name, "_cond", "_func"))
    return _symbols(stacks, given[0]), _symbols(last, loop_vars)


def cond(pred: Symbol, then_func: Callable[[], Nested], else_func: Callable[[], Nested], name: str = "cond") -> Nested:
    """`then_func()` if the one element of `pred` is not 0, and else `else_func()`."""
    given: list[Nested] = []

    def side(function: Callable[[], Nested]) -> _core.Symbol:
        given.append(function())
        return _core.group(_handles(given[-1], "a branch's outputs"))

    predicate = _core.group(_handles(pred, "pred"))
    name = _numbered(name, "_pred", "_then", "_else")
    return _symbols(_core.cond(predicate, lambda: side(then_func), lambda: side(else_func), name).outputs(), given[0])
