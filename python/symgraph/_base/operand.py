"""The arithmetic and the methods that arrays and symbols share."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from symgraph._base.types import numeric_types

# Operators that are methods too: x.sum(axis=0).
_METHODS = frozenset(
    """abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort broadcast_axes
    broadcast_like broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag exp expand_dims expm1 fix flatten
    flip floor log log10 log1p log2 log_sigmoid log_softmax max mean min mish nanprod nansum norm one_hot ones_like pad
    pick prod radians rcbrt reciprocal relu repeat reshape_like rint round rsqrt shape_array sigmoid sign sin sinh
    size_array slice slice_axis slice_like softmax softmin sort space_to_depth split sqrt square squeeze sum swapaxes
    take tan tanh tile topk transpose trunc zeros_like""".split()  # noqa: SIM905
)


class Binary(NamedTuple):
    """The forms of one operation. The names are those that MXNet's automatic node names come from."""

    elementwise: str
    broadcasting: str
    with_number: str
    after_number: str


def _forms(stem: str, broadcasting: str, reverse: str | None = None) -> Binary:
    return Binary(f"_{stem}", f"broadcast_{broadcasting}", f"_{stem}Scalar", f"_{reverse or stem}Scalar")


def _test(stem: str, reverse: str | None = None) -> Binary:
    return Binary(f"_{stem}", f"broadcast_{stem}", f"_{stem}_scalar", f"_{reverse or stem}_scalar")


ADD = _forms("Plus", "add")
SUBTRACT = _forms("Minus", "sub", "RMinus")
MULTIPLY = _forms("Mul", "mul")
DIVIDE = _forms("Div", "div", "RDiv")
MODULO = _forms("Mod", "mod", "RMod")
POWER = _forms("Power", "power", "RPower")
MAXIMUM = _forms("Maximum", "maximum")
MINIMUM = _forms("Minimum", "minimum")
HYPOT = _forms("Hypot", "hypot")
EQUAL = _test("equal")
NOT_EQUAL = _test("not_equal")
GREATER = _test("greater", "lesser")
GREATER_EQUAL = _test("greater_equal", "lesser_equal")
LESSER = _test("lesser", "greater")
LESSER_EQUAL = _test("lesser_equal", "greater_equal")
LOGICAL_AND = _test("logical_and")
LOGICAL_OR = _test("logical_or")
LOGICAL_XOR = _test("logical_xor")

AnyOperand = TypeVar("AnyOperand", bound="Operand")


def combine(forms: Binary, lhs: AnyOperand | float, rhs: AnyOperand | float) -> AnyOperand:
    if isinstance(lhs, Operand) and isinstance(rhs, numeric_types):
        rhs = lhs._as_operand(rhs)
    elif isinstance(rhs, Operand) and isinstance(lhs, numeric_types):
        lhs = rhs._as_operand(lhs)
    if isinstance(lhs, Operand):
        if isinstance(rhs, numeric_types):
            return lhs._apply(forms.with_number, lhs, scalar=float(rhs))
        if isinstance(rhs, Operand) and rhs._broadcasts == lhs._broadcasts:
            return lhs._apply(forms.broadcasting if lhs._broadcasts else forms.elementwise, lhs, rhs)
    elif isinstance(rhs, Operand) and isinstance(lhs, numeric_types):
        return rhs._apply(forms.after_number, rhs, scalar=float(lhs))
    raise TypeError(f"cannot combine {type(lhs).__name__} and {type(rhs).__name__}")


def _method(forms: Binary) -> Callable[[AnyOperand, AnyOperand | float], AnyOperand]:
    return lambda self, other: combine(forms, self, other)


def _reflected(forms: Binary) -> Callable[[AnyOperand, float], AnyOperand]:
    return lambda self, other: combine(forms, other, self)


def binary_function(
    forms: Binary, of_numbers: Callable[[Any, Any], Any]
) -> Callable[[AnyOperand | float, AnyOperand | float], AnyOperand]:
    """A function such as `maximum`, either of whose arguments may be a number."""

    def function(lhs: AnyOperand | float, rhs: AnyOperand | float) -> AnyOperand:
        if isinstance(lhs, numeric_types) and isinstance(rhs, numeric_types):
            return of_numbers(lhs, rhs)  # type: ignore[no-any-return]
        return combine(forms, lhs, rhs)

    return function


def histogram(a: AnyOperand, bins: AnyOperand | int = 10, range: tuple[float, float] | None = None) -> Any:
    """The counts and the edges of bins, which are given by their edges, or by their number and range."""
    if isinstance(bins, Operand):
        return a._apply("_histogram", a, bins)
    return a._apply("_histogram", a, bin_cnt=bins, range=range)


class Operand:
    __slots__ = ()
    # NumPy's scalars then leave `number * operand` to us.
    __array_priority__ = 1000.0
    _broadcasts: ClassVar[bool]

    def _as_operand(self, number: float) -> Any:
        """An operator's number is a float64, so an integer that this would round must come as a tensor."""
        return number

    @classmethod
    def _apply(cls, op: str, /, *args: object, **kwargs: object) -> Self:
        raise NotImplementedError

    __add__, __radd__ = _method(ADD), _reflected(ADD)
    __sub__, __rsub__ = _method(SUBTRACT), _reflected(SUBTRACT)
    __mul__, __rmul__ = _method(MULTIPLY), _reflected(MULTIPLY)
    __truediv__, __rtruediv__ = _method(DIVIDE), _reflected(DIVIDE)
    __mod__, __rmod__ = _method(MODULO), _reflected(MODULO)
    __pow__, __rpow__ = _method(POWER), _reflected(POWER)
    __gt__, __ge__ = _method(GREATER), _method(GREATER_EQUAL)
    __lt__, __le__ = _method(LESSER), _method(LESSER_EQUAL)

    def __eq__(self, other: Self | float) -> Self:  # type: ignore[override]
        return combine(EQUAL, self, other)

    def __ne__(self, other: Self | float) -> Self:  # type: ignore[override]
        return combine(NOT_EQUAL, self, other)

    def __hash__(self) -> int:
        return id(self) >> 4

    def __neg__(self) -> Self:
        return combine(MULTIPLY, self, -1.0)

    def __abs__(self) -> Self:
        return self._apply("abs", self)

    def split_v2(self, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False) -> Any:
        """Cuts an axis into so many equal parts, or before each of the indices."""
        if isinstance(indices_or_sections, int):
            return self._apply("SliceChannel", self, indices_or_sections, axis, squeeze_axis)
        return self._apply("_split_v2", self, (0, *indices_or_sections), axis, squeeze_axis)

    def __getattr__(self, name: str) -> Callable[..., Self]:
        if name not in _METHODS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return lambda *args, **kwargs: self._apply(name, self, *args, **kwargs)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_METHODS})
