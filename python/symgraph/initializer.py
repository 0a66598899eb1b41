"""Initialisers. Each is a name and its options, which the C++ initialiser of that name is given."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from symgraph import _core
from symgraph._array import NDArray
from symgraph._base import seeds

# The start of a parameter that is no weight, by the end of its name.
_CONSTANTS = {"bias": 0, "beta": 0, "gamma": 1, "_mean": 0, "_var": 1, "moving_avg": 0}


class InitDesc(str):
    """A parameter's name, with its variable's attributes."""

    attrs: Mapping[str, str]

    def __new__(cls, name: str, attrs: Mapping[str, str] | None = None, global_init: object = None) -> Self:
        described = super().__new__(cls, name)
        described.attrs = attrs or {}
        return described


class Initializer:
    """For one of your own, override `_init_weight`."""

    def __init__(self, **options: object) -> None:
        self._options = options

    def dumps(self) -> str:
        return json.dumps([type(self).__name__.lower(), self._options])

    def __call__(self, desc: str, arr: NDArray) -> None:
        """A variable's own `init` comes first, and then the end of its name."""
        if own := getattr(desc, "attrs", {}).get("__init__"):
            _core.initialize(arr._tensor, desc, own, seeds.take())
        elif suffix := next(filter(desc.endswith, _CONSTANTS), None):
            arr._tensor.fill(_CONSTANTS[suffix])
        else:
            self._init_weight(desc, arr)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _core.initialize(arr._tensor, name, self.dumps(), seeds.take())


class Zero(Initializer):
    pass


class One(Initializer):
    pass


class Bilinear(Initializer):
    pass


class Constant(Initializer):
    def __init__(self, value: object) -> None:
        super().__init__(value=np.asarray(value).tolist())


class Uniform(Initializer):
    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)


class Normal(Initializer):
    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)


class Orthogonal(Initializer):
    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)


class Xavier(Initializer):
    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)


class MSRAPrelu(Initializer):
    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__(factor_type=factor_type, slope=slope)


class LSTMBias(Initializer):
    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)


class Mixed(Initializer):
    """Gives each parameter to the first initialiser whose regular expression matches its name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Initializer]) -> None:
        super().__init__()
        self._choices = list(zip(patterns, initializers, strict=True))

    def __call__(self, desc: str, arr: NDArray) -> None:
        chosen = next((initializer for pattern, initializer in self._choices if re.match(pattern, desc)), None)
        if chosen is None:
            raise ValueError(f"no pattern matches {desc!r}; end the list with '.*'")
        chosen(desc, arr)
