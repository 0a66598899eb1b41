"""Attributes for all nodes of a scope."""

from symgraph._scopes import AttrScope

__all__ = ["AttrScope"]
