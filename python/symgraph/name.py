"""Names for all nodes of a scope."""

from symgraph._scopes import NameManager, Prefix

__all__ = ["NameManager", "Prefix"]
