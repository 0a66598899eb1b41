"""Errors and basic types."""

import numpy as np

from symgraph._base.types import NotImplementedForSymbol, numeric_types
from symgraph._base.types import as_list as _as_list
from symgraph._core import MXNetError

mx_real_t = np.float32
string_types = (str,)
integer_types = (int, np.int32, np.int64)
py_str = bytes.decode

__all__ = [
    "MXNetError", "NotImplementedForSymbol", "_as_list", "integer_types", "mx_real_t", "numeric_types", "py_str",
    "string_types",
]  # fmt: skip
