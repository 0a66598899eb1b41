"""The registry of operators."""

from symgraph._base.operators import registry


def get_all_registered_operators() -> list[str]:
    return sorted(registry())


def __getattr__(name: str) -> object:
    if name in ("CustomOp", "CustomOpProp", "register"):
        raise NotImplementedError("an operator for graphs is defined in C++; for arrays, see autograd.Function")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["get_all_registered_operators"]
