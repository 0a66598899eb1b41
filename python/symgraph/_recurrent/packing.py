"""The one vector in which the RNN operator takes all weights and biases, and its initialiser."""

import math
from dataclasses import dataclass

import numpy as np

from symgraph._array.ndarray import NDArray
from symgraph._base.types import Shape
from symgraph._model.initializers import InitDesc, Initializer, Xavier, from_text, register
from symgraph._recurrent.base import SOURCES, array_like
from symgraph._recurrent.equations import GRU, LSTM, PLAIN, Equations

_MODES = {"rnn_relu": PLAIN, "rnn_tanh": PLAIN, "lstm": LSTM, "gru": GRU}


@dataclass(frozen=True)
class Packing:
    num_hidden: int
    num_layers: int
    mode: str
    bidirectional: bool

    def __post_init__(self) -> None:
        if self.mode not in _MODES:
            raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {self.mode!r}")
        if self.num_hidden < 1 or self.num_layers < 1:
            raise ValueError(f"num_hidden and num_layers must be positive, not {self.num_hidden} and {self.num_layers}")

    @property
    def equations(self) -> Equations:
        return _MODES[self.mode]

    @property
    def directions(self) -> str:
        """The letter that each has in names."""
        return "lr" if self.bidirectional else "l"

    def input_size(self, total: int) -> int:
        """The width of the input for which the vector has `total` elements."""
        hidden, sides = self.num_hidden, len(self.directions)
        columns, rest = divmod(total, sides * len(self.equations.gates) * hidden)
        width = columns - self.num_layers * (hidden + 2) - (self.num_layers - 1) * sides * hidden
        if rest or width < 1:
            raise ValueError(f"{total} parameters do not fit {self}")
        return width

    def shapes(self, input_size: int) -> dict[str, Shape]:
        """The name and the shape of each gate's weights and biases, in the order of the vector."""
        hidden = self.num_hidden
        weights: dict[str, Shape] = {}
        for layer in range(self.num_layers):
            widths = (hidden * len(self.directions) if layer else input_size, hidden)
            for side in self.directions:
                for source, width in zip(SOURCES, widths, strict=True):
                    weights |= {f"{side}{layer}_{source}{gate}": (hidden, width) for gate in self.equations.gates}
        biases: dict[str, Shape] = {f"{stem}_bias": (hidden,) for stem in weights}
        return {f"{stem}_weight": shape for stem, shape in weights.items()} | biases

    def split(self, vector: NDArray) -> dict[str, NDArray]:
        shapes = self.shapes(self.input_size(vector.size))
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        runs = np.split(vector.asnumpy().ravel(), ends[:-1])
        return {name: array_like(run.reshape(shapes[name]), vector) for name, run in zip(shapes, runs, strict=True)}


@register
class FusedRNN(Initializer):
    """Starts a FusedRNNCell's vector gate by gate, with `init` or, if that is None, with the module's initialiser.

    Both biases of an LSTM's forget gate start at `forget_bias`.
    """

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        super().__init__(
            init=init.dumps() if isinstance(init, Initializer) else init,
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=mode,
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )
        self._init = from_text(init) if isinstance(init, str) else init
        self._packing, self._forget_bias = Packing(num_hidden, num_layers, mode, bidirectional), forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        init = self._init or getattr(name, "global_init", None)
        while isinstance(init, FusedRNN):
            init = init._init
        init = init or Xavier()
        parts = self._packing.split(arr)
        for part, values in parts.items():
            if part.endswith("_f_bias"):
                values._tensor.fill(self._forget_bias)
            else:
                init(InitDesc(part), values)
        vector = np.concatenate([values.asnumpy().ravel() for values in parts.values()])
        arr._tensor.copy_from(array_like(vector.reshape(arr.shape), arr)._tensor)
