"""Settings that a `with` statement changes for the calling thread."""

import functools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

from symgraph._base.types import Shape
from symgraph._core import MXNetError

P = ParamSpec("P")
R = TypeVar("R")


class _ThreadSettings(threading.local):
    def __init__(self) -> None:
        self.stacks: dict[type, list[Any]] = {}
        self.np_shape = False


_settings = _ThreadSettings()


class Scope:
    """Each direct subclass has a stack of its instances, whose top is the current one."""

    _family: type["Scope"]

    def __init_subclass__(cls) -> None:
        if Scope in cls.__bases__:
            cls._family = cls

    @classmethod
    def _default(cls) -> Self:
        return cls()

    @classmethod
    def _stack(cls) -> list[Self]:
        stack = _settings.stacks.get(cls._family)
        return stack or _settings.stacks.setdefault(cls._family, [cls._family._default()])

    @classmethod
    def _innermost(cls) -> Self:
        return cls._stack()[-1]

    def __enter__(self) -> Self:
        self._stack().append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack().pop()


class NameManager(Scope):
    """Names the nodes that have no name, counting from 0 for each operator."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def get(self, name: str | None, hint: str) -> str:
        if name:
            return name
        self._counts[hint] += 1
        return f"{hint}{self._counts[hint] - 1}"


class Prefix(NameManager):
    """Puts a prefix before the name of every node."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


class AttrScope(Scope):
    """Gives attributes to every node that is made inside it."""

    _subgraph_names: ClassVar[dict[str, int]] = defaultdict(int)

    def __init__(self, **attributes: str) -> None:
        if not all(isinstance(value, str) for value in attributes.values()):
            raise ValueError("attributes must be strings")
        self._attributes = attributes

    @classmethod
    def _in_force(cls, own: Mapping[str, str] | None) -> dict[str, str]:
        scoped = {key: value for scope in cls._stack() for key, value in scope._attributes.items()}
        return scoped | dict(own or {})


def is_np_shape() -> bool:
    """Whether inference spells an unknown extent -1 and an unknown rank None, rather than 0 and ()."""
    return _settings.np_shape


def require_known(shape: Shape) -> Shape:
    if not (is_np_shape() or (shape and all(shape))):
        raise MXNetError(f"the shape {shape} is not known: 0 and () stand for the unknown, except within np_shape()")
    return shape


def set_np_shape(active: bool) -> bool:
    """Returns the setting before."""
    before, _settings.np_shape = _settings.np_shape, active
    return before


@contextmanager
def np_shape(active: bool = True) -> Iterator[None]:
    before = set_np_shape(active)
    try:
        yield
    finally:
        set_np_shape(before)


def use_np_shape(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with np_shape():
            return function(*args, **kwargs)

    return wrapped
