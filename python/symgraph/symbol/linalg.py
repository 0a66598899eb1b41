"""Operators, generated from the registry."""

from symgraph._base.operators import define_operators
from symgraph._symbol.symbol import apply

define_operators(globals(), apply)
