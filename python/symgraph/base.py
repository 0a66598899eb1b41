"""Errors and basic types."""

import numpy as np

from symgraph._base import NotImplementedForSymbol, numeric_types
from symgraph._core import MXNetError

mx_real_t = np.float32
string_types = (str,)
integer_types = (int, np.int32, np.int64)

__all__ = ["MXNetError", "NotImplementedForSymbol", "integer_types", "mx_real_t", "numeric_types", "string_types"]
