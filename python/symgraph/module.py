"""A symbol with its parameters and its optimiser: `mx.mod`."""

from symgraph._loops import BaseModule
from symgraph._module import Module

__all__ = ["BaseModule", "Module"]
