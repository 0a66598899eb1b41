"""Operators, generated from the registry."""

from symgraph._operators import define_operators
from symgraph._symbol import apply

define_operators(globals(), apply)
