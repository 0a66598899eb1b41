"""A graph bound to arrays."""

from symgraph._symbol.executor import Executor

__all__ = ["Executor"]
