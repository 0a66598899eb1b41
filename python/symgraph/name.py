"""Names for all nodes of a scope."""

from symgraph._base.scopes import NameManager, Prefix

__all__ = ["NameManager", "Prefix"]
