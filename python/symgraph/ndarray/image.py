"""Operators, generated from the registry."""

from symgraph._array import apply
from symgraph._operators import define_operators

define_operators(globals(), apply)
