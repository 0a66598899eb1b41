"""Checkpoints, and the old way to predict with one."""

import itertools
from typing import Any, Self

import numpy as np

from symgraph import _core
from symgraph._array import NDArray, array
from symgraph._base import Array
from symgraph._checkpoint import Parameters, Path, load_checkpoint, load_params, save_checkpoint
from symgraph._context import Context, one_context
from symgraph._loops import BatchEndParam
from symgraph._symbol import Symbol

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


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
        self._predictor: _core.Predictor | None = None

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
            self._predictor = _core.Predictor(self.symbol._handle, weights, self._context._device)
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
            batches = (self._run(names, batch.data, batch.pad or 0) for batch in X)
        outputs = [np.concatenate(parts) for parts in zip(*itertools.islice(batches, num_batch), strict=True)]
        return outputs[0] if len(outputs) == 1 else outputs
