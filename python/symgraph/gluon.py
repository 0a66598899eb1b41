"""Running a model that Gluon exported. Gluon's layers, losses, data and trainer are not here."""

import sys
from collections.abc import Sequence
from typing import NoReturn, Self

from symgraph import _core
from symgraph._array import NDArray
from symgraph._base import as_list
from symgraph._checkpoint import Parameters, Path, read_parameters, save_checkpoint
from symgraph._context import Context, one_context
from symgraph._symbol import Symbol, group, load, var
from symgraph._tape import modes


class SymbolBlock:
    """A graph with its weights, called like a function on arrays of any shape that fits them."""

    def __init__(self, outputs: Symbol | Sequence[Symbol], inputs: Symbol | Sequence[Symbol]) -> None:
        self._symbol = group(as_list(outputs))
        self._inputs = [str(each.name) for each in as_list(inputs)]
        if unknown := set(self._inputs) - set(self._symbol.list_arguments()):
            raise ValueError(f"the graph has no input {unknown.pop()!r}")
        self._weights: Parameters = {}
        self._predictor: _core.Predictor | None = None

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
            block.load_parameters(param_file, ctx)
        return block

    def load_parameters(self, filename: Path, ctx: Context | list[Context] | None = None, **options: object) -> None:
        arguments, states = read_parameters(filename)
        weights = {name: value for name, value in (arguments | states).items() if name not in self._inputs}
        self._context = one_context(ctx)
        tensors = {name: value._tensor for name, value in weights.items()}
        self._predictor = _core.Predictor(self._symbol._handle, tensors, self._context._device)
        self._weights = weights

    def hybridize(self, active: bool = True, **options: object) -> None:
        """Nothing to do: the graph always runs as one plan."""

    def export(self, path: Path, epoch: int = 0) -> None:
        names = self._symbol.list_arguments(), self._symbol.list_auxiliary_states()
        arguments, states = ({name: self._weights[name] for name in part if name in self._weights} for part in names)
        save_checkpoint(path, epoch, self._symbol, arguments, states)

    def __call__(self, *inputs: NDArray) -> NDArray | list[NDArray]:
        if modes.recording or modes.training:
            raise NotImplementedError("a SymbolBlock only predicts; fine-tune its files with mx.mod.Module")
        if self._predictor is None:
            raise _core.MXNetError("the block has no weights: call load_parameters first")
        tensors = self._predictor.predict({name: each._tensor for name, each in zip(self._inputs, inputs, strict=True)})
        outputs = [NDArray(tensor, self._context) for tensor in tensors]
        return outputs[0] if len(outputs) == 1 else outputs

    forward = __call__


def _refuse(name: str) -> NoReturn:
    # An AttributeError would lose its message in `from symgraph.gluon import nn`.
    raise ImportError(
        f"gluon.{name} is not part of symgraph, which has no Gluon layer library. Run an exported model with "
        "gluon.SymbolBlock.imports, or build and train one with mx.sym and mx.mod.Module."
    )


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    _refuse(name)


class _NoSubmodules:
    """Gives `import symgraph.gluon.nn` the same answer."""

    def find_spec(self, fullname: str, target: object = None) -> NoReturn:
        _refuse(fullname.rpartition(".")[2])


__path__ = [__file__]
sys.path_importer_cache[__file__] = _NoSubmodules()
