"""The two ways to predict without a module: Gluon's SymbolBlock, and the FeedForward of old."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from symgraph import _core
from symgraph._array.ndarray import NDArray, array
from symgraph._array.tape import modes
from symgraph._base.context import Context, one_context
from symgraph._base.operators import is_random
from symgraph._base.types import Array, as_list, seeds
from symgraph._model.checkpoint import Parameters, Path, load_checkpoint, read_parameters, save_checkpoint
from symgraph._symbol.symbol import Symbol, group, load, var


class _Predictor:
    """A C++ predictor that follows `mx.random.seed`."""

    def __init__(self, graph: _core.Symbol, weights: dict[str, _core.Tensor], device: _core.Device) -> None:
        self._make = functools.partial(_core.Predictor, graph, weights, device)
        self._net, self._era, self._is_random = self._make(0), 0, is_random(graph)
        self.inputs = self._net.inputs

    def predict(self, inputs: dict[str, _core.Tensor]) -> list[_core.Tensor]:
        if self._is_random and self._era != seeds.era:
            self._net, self._era = self._make(seeds.take()), seeds.era
        return self._net.predict(inputs)


class SymbolBlock:
    """A graph with its weights, called like a function on arrays of any shape that fits them."""

    def __init__(self, outputs: Symbol | Sequence[Symbol], inputs: Symbol | Sequence[Symbol]) -> None:
        self._symbol = group(as_list(outputs))
        self._inputs = [str(each.name) for each in as_list(inputs)]
        if unknown := set(self._inputs) - set(self._symbol.list_arguments()):
            raise ValueError(f"the graph has no input {unknown.pop()!r}")
        self._weights: Parameters = {}
        self._predictor: _Predictor | None = None

    @classmethod
    def imports(
        cls,
        symbol_file: Path,
        input_names: str | Sequence[str],
        param_file: Path | None = None,
        ctx: Context | list[Context] | None = None,
        allow_missing: bool = False,
        ignore_extra: bool = True,
    ) -> Self:
        names = [input_names] if isinstance(input_names, str) else input_names
        block = cls(load(symbol_file), [var(name) for name in names])
        if param_file is not None:
            block.load_parameters(param_file, ctx, allow_missing, ignore_extra)
        return block

    def load_parameters(
        self,
        filename: Path,
        ctx: Context | list[Context] | None = None,
        allow_missing: bool = False,
        ignore_extra: bool = True,
        cast_dtype: bool = True,
        dtype_source: str = "saved",
    ) -> None:
        """The weights keep the dtype of the file. None may be missing, since a block cannot initialise one."""
        arguments, states = read_parameters(filename)
        weights = {name: value for name, value in (arguments | states).items() if name not in self._inputs}
        if not ignore_extra and (extra := weights.keys() - self._symbol.list_inputs()):
            raise ValueError(f"the graph has no use for {min(extra)!r}; pass ignore_extra=True")
        context = one_context(ctx)
        tensors = {name: value._tensor for name, value in weights.items()}
        self._predictor = _Predictor(self._symbol._handle, tensors, context._device)
        self._weights, self._context = weights, context

    def _loaded(self) -> _Predictor:
        if self._predictor is None:
            raise _core.MXNetError("the block has no weights: call load_parameters first")
        return self._predictor

    def hybridize(self, active: bool = True, **options: object) -> None:
        """Nothing to do: the graph always runs as one plan."""

    def export(self, path: Path, epoch: int = 0) -> None:
        self._loaded()
        names = self._symbol.list_arguments(), self._symbol.list_auxiliary_states()
        arguments, states = ({name: self._weights[name] for name in part if name in self._weights} for part in names)
        save_checkpoint(path, epoch, self._symbol, arguments, states)

    def __call__(self, *inputs: NDArray) -> NDArray | list[NDArray]:
        return self.forward(*inputs)

    def forward(self, *inputs: NDArray) -> NDArray | list[NDArray]:
        if modes.recording or modes.training:
            raise NotImplementedError("a SymbolBlock only predicts; fine-tune its files with mx.mod.Module")
        tensors = self._loaded().predict({name: each._tensor for name, each in zip(self._inputs, inputs, strict=True)})
        outputs = [NDArray(tensor, self._context) for tensor in tensors]
        return outputs[0] if len(outputs) == 1 else outputs


class FeedForward:
    """A model that predicts on inputs of any shape. To train one, use `mx.mod.Module`."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context | list[Context] | None = None,
        *,
        numpy_batch_size: int = 128,
        arg_params: Parameters | None = None,
        aux_params: Parameters | None = None,
        begin_epoch: int = 0,
        **training_options: object,
    ) -> None:
        self.symbol, self.arg_params, self.aux_params = symbol, arg_params or {}, aux_params or {}
        self.numpy_batch_size, self.begin_epoch = numpy_batch_size, begin_epoch
        self._context = one_context(ctx)
        self._predictor: _Predictor | None = None

    @classmethod
    def load(cls, prefix: Path, epoch: int, ctx: Context | list[Context] | None = None, **options: Any) -> Self:
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        return cls(symbol, ctx, arg_params=arg_params, aux_params=aux_params, begin_epoch=epoch, **options)

    def save(self, prefix: Path, epoch: int | None = None) -> None:
        save_checkpoint(
            prefix, self.begin_epoch if epoch is None else epoch, self.symbol, self.arg_params, self.aux_params
        )

    def fit(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("FeedForward only predicts; train with mx.mod.Module, whose fit takes the same data")

    def _run(self, names: list[str], data: list[NDArray], pad: int) -> list[Array]:
        if self._predictor is None:
            given = self.arg_params | self.aux_params
            weights = {name: value._tensor for name, value in given.items() if name not in names}
            self._predictor = _Predictor(self.symbol._handle, weights, self._context._device)
        inputs = {name: each._tensor for name, each in zip(names or self._predictor.inputs(), data, strict=True)}
        outputs = [NDArray(tensor, self._context)._reading() for tensor in self._predictor.predict(inputs)]
        return [output[: len(output) - pad] for output in outputs]

    def predict(self, X: Any, num_batch: int | None = None, reset: bool = True) -> Array | list[Array]:  # noqa: N803
        """The outputs for an array of samples, or for an iterator of batches."""
        if isinstance(X, np.ndarray | NDArray):
            size = self.numpy_batch_size
            batches = (self._run([], [array(X[start : start + size])], 0) for start in range(0, len(X), size))
        else:
            if reset:
                X.reset()
            names = [name for name, _ in X.provide_data]
            batches = (self._run(names, batch.data, getattr(batch, "pad", 0) or 0) for batch in X)
        outputs = [np.concatenate(parts) for parts in zip(*itertools.islice(batches, num_batch), strict=True)]
        return outputs[0] if len(outputs) == 1 else outputs
