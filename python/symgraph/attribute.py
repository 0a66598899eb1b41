"""Attributes for all nodes of a scope."""

from symgraph._base.scopes import AttrScope

__all__ = ["AttrScope"]
