"""How each kind of cell turns the projections of its input and its state into the next states."""

from collections.abc import Callable
from typing import NamedTuple

from symgraph._recurrent.sequences import op
from symgraph._symbol.symbol import Symbol


class Step(NamedTuple):
    """`i2h` and `h2h` hold all gates, one after another along `axis`. `name` starts the names of the nodes."""

    name: str
    i2h: Symbol
    h2h: Symbol
    axis: int
    activate: Callable[..., Symbol]

    def gates(self, joined: Symbol, count: int, name: str) -> Symbol:
        return op("SliceChannel", joined, num_outputs=count, axis=self.axis, name=self.name + name)

    def sigmoid(self, gate: Symbol, name: str) -> Symbol:
        return op("Activation", gate, act_type="sigmoid", name=self.name + name)


def _plain(step: Step, states: list[Symbol]) -> list[Symbol]:
    return [step.activate(step.i2h + step.h2h, name=f"{step.name}out")]


def _lstm(step: Step, states: list[Symbol]) -> list[Symbol]:
    write, keep, candidate, show = step.gates(step.i2h + step.h2h, 4, "slice")
    kept = step.sigmoid(keep, "f") * states[1]
    written = step.sigmoid(write, "i") * step.activate(candidate, name=f"{step.name}c")
    memory = op("elemwise_add", kept, written, name=f"{step.name}state")
    return [op("elemwise_mul", step.sigmoid(show, "o"), step.activate(memory), name=f"{step.name}out"), memory]


def _gru(step: Step, states: list[Symbol]) -> list[Symbol]:
    new, old = step.gates(step.i2h, 3, "i2h_slice"), step.gates(step.h2h, 3, "h2h_slice")
    reset, keep = step.sigmoid(new[0] + old[0], "r_act"), step.sigmoid(new[1] + old[1], "z_act")
    # The reset gate applies after the projection, as in the RNN operator.
    candidate = step.activate(new[2] + reset * old[2], name=f"{step.name}h_act")
    return [op("elemwise_add", (1 - keep) * candidate, keep * states[0], name=f"{step.name}out")]


class Equations(NamedTuple):
    """The gates are in the order of the weights' rows. The first state is also the output."""

    gates: tuple[str, ...]
    num_states: int
    advance: Callable[[Step, list[Symbol]], list[Symbol]]


PLAIN = Equations(("",), 1, _plain)
LSTM = Equations(("_i", "_f", "_c", "_o"), 2, _lstm)
GRU = Equations(("_r", "_z", "_o"), 1, _gru)
