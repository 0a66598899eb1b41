"""Running a model that Gluon exported, or a function as a graph. Its layers, losses, data and trainer are not here."""

import sys
from typing import NoReturn

from symgraph._model.blocks import HybridBlock
from symgraph._model.predictors import SymbolBlock

__all__ = ["HybridBlock", "SymbolBlock"]

_ABSENT = frozenset([
    "Block", "Constant", "Parameter", "ParameterDict", "Trainer", "block", "contrib", "data", "loss",
    "model_zoo", "nn", "parameter", "rnn", "trainer", "utils",
])  # fmt: skip


def _refuse(name: str) -> NoReturn:
    # An AttributeError would lose its message in `from symgraph.gluon import nn`.
    raise ImportError(
        f"gluon.{name} is not part of symgraph, which has no Gluon layer library. Run an exported model with "
        "gluon.SymbolBlock.imports, or build and train one with mx.sym and mx.mod.Module."
    )


def __getattr__(name: str) -> NoReturn:
    # Tools such as pickle look for their own names in every module, and expect an AttributeError.
    if name not in _ABSENT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _refuse(name)


class _NoSubmodules:
    """Gives `import symgraph.gluon.nn` the same answer."""

    def find_spec(self, fullname: str, target: object = None) -> NoReturn:
        _refuse(fullname.rpartition(".")[2])


__path__ = [__file__]
sys.path_importer_cache[__file__] = _NoSubmodules()
