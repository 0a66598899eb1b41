"""Cells with weights of their own, whose projections are dense layers or convolutions."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from symgraph._base.types import Shape, ShapeLike, as_shape
from symgraph._model.initializers import Initializer, LSTMBias
from symgraph._recurrent.base import SOURCES, Activation, BaseRNNCell, RNNParams, States, Stepped
from symgraph._recurrent.equations import GRU, LSTM, PLAIN, Equations, Step
from symgraph._recurrent.sequences import op
from symgraph._symbol.symbol import Symbol, var

Init = Initializer | str | None


class _ProjectingCell(BaseRNNCell):
    _equations: ClassVar[Equations]
    _layout = "NC"

    def __init__(
        self, num_hidden: int, activation: Activation, prefix: str, params: RNNParams | None, **inits: Init
    ) -> None:
        super().__init__(prefix, params)
        self._num_hidden, self._activation = num_hidden, activation
        self._state_shape: Shape = (0, num_hidden)
        names = [f"{source}_{kind}" for source in SOURCES for kind in ("weight", "bias")]
        self._variables = {name: self.params.get(name, init=inits.get(name)) for name in names}

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return [{"shape": self._state_shape, "__layout__": self._layout} for _ in range(self._equations.num_states)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return self._equations.gates

    def _layer(self, source: str, width: int, *inputs: Symbol, name: str) -> Symbol:
        return op("FullyConnected", *inputs, num_hidden=width, name=name)

    def __call__(self, inputs: Symbol, states: States) -> Stepped:
        before = self._checked(states)
        self._counter += 1
        name, width = f"{self._prefix}t{self._counter}_", self._num_hidden * len(self._gate_names)

        def project(source: str, data: Symbol) -> Symbol:
            weight, bias = self._variables[f"{source}_weight"], self._variables[f"{source}_bias"]
            return self._layer(source, width, data, weight, bias, name=name + source)

        activate = functools.partial(self._get_activation, activation=self._activation)
        step = Step(name, project("i2h", inputs), project("h2h", before[0]), self._layout.index("C"), activate)
        after = self._equations.advance(step, before)
        return after[0], after


class RNNCell(_ProjectingCell):
    """Elman's cell. The activation is an `act_type`, or a function of a symbol and a `name`."""

    _equations = PLAIN

    def __init__(
        self, num_hidden: int, activation: Activation = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(num_hidden, activation, prefix, params)


class LSTMCell(_ProjectingCell):
    """Its states are the output and the memory. The forget gate's part of `i2h_bias` starts at `forget_bias`."""

    _equations = LSTM

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(num_hidden, "tanh", prefix, params, i2h_bias=LSTMBias(forget_bias))


class GRUCell(_ProjectingCell):
    """The variant that the RNN operator computes."""

    _equations = GRU

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(num_hidden, "tanh", prefix, params)


def _leaky_relu(data: Symbol, name: str | None = None) -> Symbol:
    return op("LeakyReLU", data, act_type="leaky", slope=0.2, name=name)


class BaseConvRNNCell(_ProjectingCell):
    """States of `num_hidden` channels, as large as the input's convolution. `input_shape` is that of a step's batch."""

    _default_prefix: ClassVar[str] = ""

    def __init__(
        self,
        input_shape: ShapeLike,
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        activation: Activation = _leaky_relu,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        if not all(extent % 2 for extent in h2h_kernel):
            raise ValueError(f"h2h_kernel must be odd, so that padding keeps the state's size, not {h2h_kernel}")
        super().__init__(
            num_hidden,
            activation,
            self._default_prefix if prefix is None else prefix,
            params,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )
        same = [extent // 2 * dilation for extent, dilation in zip(h2h_kernel, h2h_dilate, strict=True)]
        self._layout = conv_layout
        self._windows = {
            "i2h": {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate},
            "h2h": {"kernel": h2h_kernel, "pad": same, "dilate": h2h_dilate},
        }
        sample = var("data", shape=(1, *as_shape(input_shape)[1:]))
        shapes = self._layer("i2h", num_hidden, sample, name="i2h").infer_shape()[1]
        if shapes is None:
            raise ValueError(f"input_shape may leave only the batch unknown, not {input_shape}")
        self._state_shape = (0, *shapes[0][1:])

    def _layer(self, source: str, width: int, *inputs: Symbol, name: str) -> Symbol:
        return op("Convolution", *inputs, num_filter=width, layout=self._layout, name=name, **self._windows[source])


class ConvRNNCell(BaseConvRNNCell):
    _equations, _default_prefix = PLAIN, "ConvRNN_"


class ConvLSTMCell(BaseConvRNNCell):
    _equations, _default_prefix = LSTM, "ConvLSTM_"


class ConvGRUCell(BaseConvRNNCell):
    _equations, _default_prefix = GRU, "ConvGRU_"
