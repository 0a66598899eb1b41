"""A stack of layers as one RNN operator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgraph._array.ndarray import NDArray
from symgraph._model.checkpoint import Parameters
from symgraph._recurrent.base import BaseRNNCell, RNNParams, Unrolled, array_like
from symgraph._recurrent.cells import GRUCell, LSTMCell, RNNCell
from symgraph._recurrent.packing import FusedRNN, Packing
from symgraph._recurrent.sequences import Steps, as_merged, op, time_axis
from symgraph._recurrent.wrappers import BidirectionalCell, DropoutCell, SequentialRNNCell
from symgraph._symbol.symbol import Symbol


class FusedRNNCell(BaseRNNCell):
    """Takes whole sequences only. `dropout` applies between layers, and `get_next_state` asks for the last states."""

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._packing = Packing(num_hidden, num_layers, mode, bidirectional)
        self._dropout, self._get_next_state, self._forget_bias = dropout, get_next_state, forget_bias
        init = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._vector = self.params.get("parameters", init=init)

    @property
    def state_info(self) -> list[dict[str, Any]]:
        packing = self._packing
        shape = (packing.num_layers * len(packing.directions), 0, packing.num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(packing.equations.num_states)]

    def _unroll(self, length: int, inputs: Steps, states: list[Symbol], layout: str, merge: bool | None) -> Unrolled:
        packing, axis = self._packing, time_axis(layout)
        if axis > 1:
            raise ValueError(f"a FusedRNNCell takes the layout 'NTC' or 'TNC', not {layout!r}")

        def swapped(sequence: Symbol) -> Symbol:
            return op("swapaxes", sequence, dim1=0, dim2=1) if axis else sequence

        outputs, *last = op(
            "RNN",
            swapped(as_merged(inputs, length, layout)),
            self._vector,
            *self._checked(states),
            state_size=packing.num_hidden,
            num_layers=packing.num_layers,
            bidirectional=packing.bidirectional,
            mode=packing.mode,
            p=self._dropout,
            state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )
        return swapped(outputs), last

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Parameters:
        result = dict(args)
        parts = self._packing.split(result.pop(str(self._vector.name)))
        return result | {self._prefix + name: values for name, values in parts.items()}

    def pack_weights(self, args: Mapping[str, NDArray]) -> Parameters:
        result, runs = dict(args), []
        first = result[f"{self._prefix}l0_i2h{self._packing.equations.gates[0]}_weight"]
        for name, shape in self._packing.shapes(first.shape[-1]).items():
            part = result.pop(self._prefix + name)
            if part.shape != shape:
                raise ValueError(f"{self._prefix}{name} must have the shape {shape}, not {part.shape}")
            runs.append(part.asnumpy().ravel())
        return result | {str(self._vector.name): array_like(np.concatenate(runs), first)}

    def unfuse(self) -> SequentialRNNCell:
        """The same layers as separate cells. Their `pack_weights` takes what this one's `unpack_weights` gives."""
        packing, prefix, stack = self._packing, self._prefix, SequentialRNNCell()
        for layer in range(packing.num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{prefix}_dropout{layer - 1}_"))
            cell = self._unfused(f"{prefix}l{layer}_")
            if packing.bidirectional:
                cell = BidirectionalCell(cell, self._unfused(f"{prefix}r{layer}_"), None, f"{prefix}bi_l{layer}_")
            stack.add(cell)
        return stack

    def _unfused(self, prefix: str) -> BaseRNNCell:
        hidden, mode = self._packing.num_hidden, self._packing.mode
        if mode == "lstm":
            return LSTMCell(hidden, prefix, forget_bias=self._forget_bias)
        return GRUCell(hidden, prefix) if mode == "gru" else RNNCell(hidden, mode.removeprefix("rnn_"), prefix)
