"""What all cells have: variables, first states, unrolling, and the names of their weights gate by gate."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgraph._array.ndarray import NDArray, array
from symgraph._base.nesting import flatten
from symgraph._base.types import Array, Shape
from symgraph._model.checkpoint import Parameters
from symgraph._recurrent.sequences import Steps, as_steps, in_form, op
from symgraph._symbol.symbol import Symbol, var
from symgraph.symbol._functions import zeros

Activation = str | Callable[..., Symbol]
# Symbols, but a BidirectionalCell ends with a list of them for each direction.
States = Sequence[Any]
Stepped = tuple[Symbol, list[Symbol]]
Unrolled = tuple[Any, list[Any]]

# The input's projection and the previous state's.
SOURCES = ("i2h", "h2h")


def array_like(values: Array, model: NDArray) -> NDArray:
    return array(values, model.context, model.dtype)


class RNNParams:
    """Variables by name. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable with this name after the prefix. The first call makes it, and gives the keywords to `var`."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = var(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """For a cell of your own, override `__call__` and `state_info`, and take variables from `params`."""

    # MXNet's subclasses use these names, as they do `_prefix`, `_counter` and `_get_activation`.
    _num_hidden: int

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix = prefix
        self._params = RNNParams(prefix) if params is None else params
        self._counter = self._init_counter = -1

    def __call__(self, inputs: Symbol, states: States) -> Stepped:
        """One step: its output and the next states."""
        raise NotImplementedError(f"{type(self).__name__} cannot take a single step; use unroll")

    def reset(self) -> None:
        """Numbers steps and states from 0 again, for another graph."""
        self._counter = self._init_counter = -1

    @property
    def params(self) -> RNNParams:
        return self._params

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """Each state's `shape`, with 0 for the batch, and its `__layout__`."""
        raise NotImplementedError(f"{type(self).__name__} must override state_info")

    @property
    def state_shape(self) -> list[Shape]:
        return [info["shape"] for info in self.state_info]

    def begin_state(self, func: Callable[..., Symbol] = zeros, **kwargs: Any) -> list[Symbol]:
        """The first states. `func`, such as `mx.sym.var`, gets a name, the state's info and the keywords."""
        states = []
        for info in self.state_info:
            self._init_counter += 1
            states.append(func(name=f"{self._prefix}begin_state_{self._init_counter}", **(kwargs | (info or {}))))
        return states

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        """The outputs of `length` steps, and the last states.

        `inputs` is a list of steps, or one symbol whose time axis is the T of `layout`. So are the outputs: one symbol
        if `merge_outputs` is true, a list if it is false, and whichever the cell computes if it is None.
        """
        self.reset()
        states = self.begin_state() if begin_state is None else list(begin_state)
        outputs, last = self._unroll(length, inputs, states, layout, merge_outputs)
        return in_form(outputs, length, layout, merge_outputs), last

    def _unroll(self, length: int, inputs: Steps, states: list[Symbol], layout: str, merge: bool | None) -> Unrolled:
        """The outputs may have either form; `merge` says which is wanted."""
        outputs = []
        for step in as_steps(inputs, length, layout):
            output, states = self(step, states)
            outputs.append(output)
        return outputs, states

    def _checked(self, states: States) -> list[Symbol]:
        listed = [output for state in flatten(states, Symbol, "the states") for output in state]
        if len(listed) != len(self.state_info):
            raise ValueError(f"this {type(self).__name__} has {len(self.state_info)} states, not {len(listed)}")
        return listed

    def _get_activation(self, inputs: Symbol, activation: Activation, **kwargs: Any) -> Symbol:
        if isinstance(activation, str):
            return op("Activation", inputs, act_type=activation, **kwargs)
        return activation(inputs, **kwargs)

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def _parts(self) -> dict[str, list[str]]:
        """For each variable that has several gates' rows, the names of those."""
        prefix, gates = self.params._prefix, self._gate_names
        return {
            f"{prefix}{source}_{kind}": [f"{prefix}{source}{gate}_{kind}" for gate in gates]
            for source in SOURCES
            for kind in ("weight", "bias")
            if gates
        }

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Parameters:
        """A copy of `args` with an array for each gate: the form that fused and unfused cells have in common."""
        result = dict(args)
        for name, parts in self._parts().items():
            # A cell that shares these variables may have come first.
            if name in result or parts[0] not in result:
                whole = result.pop(name)
                for part, rows in zip(parts, np.split(whole.asnumpy(), len(parts)), strict=True):
                    result[part] = array_like(rows, whole)
        return result

    def pack_weights(self, args: Mapping[str, NDArray]) -> Parameters:
        """The reverse of `unpack_weights`."""
        result = dict(args)
        for name, parts in self._parts().items():
            if parts[0] in result or name not in result:
                gates = [result.pop(part) for part in parts]
                result[name] = array_like(np.concatenate([gate.asnumpy() for gate in gates]), gates[0])
        return result
