"""The first values of parameters: `mx.init`."""

from symgraph._model.initializers import (
    Bilinear,
    Constant,
    InitDesc,
    Initializer,
    LSTMBias,
    Mixed,
    MSRAPrelu,
    Normal,
    One,
    Orthogonal,
    Uniform,
    Xavier,
    Zero,
    register,
)
from symgraph._recurrent.packing import FusedRNN

__all__ = [
    "Bilinear", "Constant", "FusedRNN", "InitDesc", "Initializer", "LSTMBias", "MSRAPrelu", "Mixed", "Normal", "One",
    "Orthogonal", "Uniform", "Xavier", "Zero", "register",
]  # fmt: skip
