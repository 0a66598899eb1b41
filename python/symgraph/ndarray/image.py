"""Operators, generated from the registry."""

from symgraph._array.ndarray import apply
from symgraph._base.operators import define_operators

define_operators(globals(), apply)
