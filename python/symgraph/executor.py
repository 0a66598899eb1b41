"""A graph bound to arrays."""

from symgraph._executor import Executor

__all__ = ["Executor"]
