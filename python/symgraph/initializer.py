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

__all__ = [
    "Bilinear", "Constant", "InitDesc", "Initializer", "LSTMBias", "MSRAPrelu", "Mixed", "Normal", "One", "Orthogonal",
    "Uniform", "Xavier", "Zero", "register",
]  # fmt: skip
