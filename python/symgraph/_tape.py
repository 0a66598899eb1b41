"""What `autograd` records, and the walk back over it. The record is a graph of concrete symbols."""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from symgraph import _core
from symgraph._base import is_floating


class _Modes(threading.local):
    recording = False
    training = False


modes = _Modes()


@dataclass(eq=False)
class Source:
    """Where a record begins: at a marked array, or at an output of a user's `Function`."""

    symbol: _core.Symbol
    tensor: _core.Tensor
    # Takes a marked array's gradient.
    deliver: Callable[["Value"], None] | None = None
    call: "Call | None" = None
    # Which of the call's outputs it is.
    index: int = 0


class History(NamedTuple):
    symbol: _core.Symbol
    sources: frozenset[Source] = frozenset()


class Value(NamedTuple):
    tensor: _core.Tensor
    history: History


_calls = itertools.count()


@dataclass(eq=False)
class Call:
    """One application of a user's `Function`."""

    inputs: Sequence[Value]
    backward: Callable[[list[_core.Tensor]], list[_core.Tensor]]
    outputs: Sequence[_core.Tensor]
    number: int = field(default_factory=lambda: next(_calls))


def constant(tensor: _core.Tensor) -> Value:
    return Value(tensor, History(_core.concrete(tensor)))


def filled_like(tensor: _core.Tensor, number: float) -> _core.Tensor:
    return _core.Tensor.full(tensor.shape, number, tensor.dtype, tensor.device)


def sources_of(histories: Sequence[History]) -> frozenset[Source]:
    # A chain of operators shares one set.
    found = {id(history.sources): history.sources for history in histories if history.sources}
    return next(iter(found.values())) if len(found) == 1 else frozenset().union(*found.values())


def _computed(node: _core.Symbol, inputs: Sequence[History]) -> list[Value]:
    sources = sources_of(inputs)
    # Recorded nodes remember their own mode and random numbers.
    tensors = _core.compute(node, False, None)
    return [Value(tensor, History(symbol, sources)) for tensor, symbol in zip(tensors, node.outputs(), strict=True)]


def _propagate(heads: Sequence[tuple[Value, Value]], totals: dict[Source, Value]) -> None:
    """Adds the gradients that flow from these values, each with its own gradient, to those of their sources."""
    outputs = [value.history for value, _ in heads if is_floating(value.tensor.dtype)]
    weights = [gradient.history for value, gradient in heads if is_floating(value.tensor.dtype)]
    # In a steady order, so that a loop finds its plan again.
    graph = _core.group([each.symbol for each in outputs]) if outputs else None
    by_name = {source.symbol.name: source for source in sources_of(outputs) if is_floating(source.tensor.dtype)}
    sources = [by_name[name] for name in graph.list_arguments() if name in by_name] if graph is not None else []
    if graph is None or not sources:
        return
    node = _core.grad(graph, [source.symbol for source in sources], [each.symbol for each in weights])
    for source, gradient in zip(sources, _computed(node, outputs + weights), strict=True):
        if source in totals:
            terms = [totals[source].history, gradient.history]
            (gradient,) = _computed(_core.apply_operator("elemwise_add", [term.symbol for term in terms], {}), terms)
        totals[source] = gradient


def gradients(heads: Sequence[tuple[Value, Value]]) -> dict[Source, Value]:
    """The gradient of each marked array that the heads depend on."""
    totals: dict[Source, Value] = {}
    _propagate(heads, totals)
    # The latest call first: by then all that uses its outputs has been through.
    while calls := [source.call for source in totals if source.call is not None]:
        call = max(calls, key=lambda each: each.number)
        reached = {source.index: totals.pop(source).tensor for source in list(totals) if source.call is call}
        arrived = [reached[i] if i in reached else filled_like(output, 0) for i, output in enumerate(call.outputs)]
        _propagate(list(zip(call.inputs, map(constant, call.backward(arrived)), strict=True)), totals)
    return totals
