"""Operators, generated from the registry."""

from symgraph._base.operators import define_operators
from symgraph._symbol.control_flow import cond, foreach, while_loop
from symgraph._symbol.symbol import apply

__all__ = ["cond", "foreach", "while_loop"]
define_operators(globals(), apply)
