"""The tape: what `autograd` records, and the walk back over it.

Each recorded call is an entry that owns its inputs and knows the entries that made them. An array refers to its entry
through a handle, which `backward` empties. So a finished record is freed, and its arrays go on as constants, while a
second loss that was recorded on the same trunk keeps what it needs.
"""

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from symgraph import _core
from symgraph._base.operators import is_random
from symgraph._base.types import bind_inputs, is_floating


class _Modes(threading.local):
    recording = False
    training = False


modes = _Modes()
_numbers = itertools.count()


@contextmanager
def switched(recording: bool | None, training: bool | None) -> Iterator[None]:
    before = modes.recording, modes.training
    modes.recording = before[0] if recording is None else recording
    modes.training = before[1] if training is None else training
    try:
        yield
    finally:
        modes.recording, modes.training = before


class Origin(NamedTuple):
    """An output of an entry."""

    entry: "Entry"
    output: int


class Value(NamedTuple):
    tensor: _core.Tensor
    origin: Origin | None = None


class Head(NamedTuple):
    """Where a backward pass starts. Its gradient is ones unless one is given."""

    origin: Origin
    tensor: _core.Tensor
    gradient: Value | None


class Handle:
    __slots__ = ("__weakref__", "entry")

    def __init__(self, entry: "Entry") -> None:
        self.entry: Entry | None = entry


class Record(NamedTuple):
    """What an array knows of its record."""

    handle: Handle
    output: int
    # Of the array's tensor when it got the recorded values.
    version: int


class Entry:
    __slots__ = ("_handle", "inputs", "needs_gradient", "number")

    def __init__(self, inputs: Sequence[Origin | None]) -> None:
        self.inputs = inputs
        self.needs_gradient: bool = any(origin is not None and origin.entry.needs_gradient for origin in inputs)
        self.number = next(_numbers)
        self._handle: weakref.ref[Handle] | None = None

    def record_of(self, output: int, tensor: _core.Tensor) -> Record:
        handle = self._handle() if self._handle else None
        if handle is None:
            handle = Handle(self)
            self._handle = weakref.ref(handle)
        return Record(handle, output, tensor.version)

    def end(self) -> None:
        if self._handle and (handle := self._handle()):
            handle.entry = None

    def wanted(self) -> list[tuple[int, Origin]]:
        """The inputs that lead to a marked array."""
        return [(i, origin) for i, origin in enumerate(self.inputs) if origin and origin.entry.needs_gradient]

    def backward(self, heads: dict[int, Value], sums: "Sums") -> None:
        """Adds to the sums of its inputs, given the gradients of those outputs that have one."""

    def symbols(self, inputs: Sequence[_core.Symbol | None]) -> Sequence[_core.Symbol]:
        """Its outputs as a graph on the symbols of its inputs, which are None for constants."""
        raise NotImplementedError


class Marked(Entry):
    """An array that wants a gradient."""

    __slots__ = ("store", "tensor")

    def __init__(self, tensor: _core.Tensor, store: Callable[[_core.Tensor], None]) -> None:
        super().__init__(())
        self.needs_gradient, self.tensor, self.store = True, tensor, store

    def end(self) -> None:
        """It begins every later record too."""

    def symbols(self, inputs: Sequence[_core.Symbol | None]) -> Sequence[_core.Symbol]:
        return [_core.concrete(self.tensor)]


class Constant(Entry):
    """A gradient of a marked array that no longer depends on it."""

    __slots__ = ("tensor",)

    def __init__(self, marked: Marked, tensor: _core.Tensor) -> None:
        super().__init__([Origin(marked, 0)])
        self.tensor = tensor

    def symbols(self, inputs: Sequence[_core.Symbol | None]) -> Sequence[_core.Symbol]:
        return [_core.concrete(self.tensor)]


class _Form:
    """What all calls with one operator, attributes, types and heads have in common."""

    def __init__(self, outputs: _core.Symbol, leaves: Sequence[_core.Symbol], tensors: Sequence[_core.Tensor]) -> None:
        # Zeros are not passed on where nothing flows, since an infinite slope would make NaN of them.
        self.flows = _core.gradient_reaches(outputs, leaves)
        # Describing the gradient of a small call takes longer than computing it, so it gets an executor of its own.
        is_small = bool(tensors) and all(tensor.size <= _MOST_ELEMENTS for tensor in tensors)
        self.keeps_plans = is_small and not is_random(outputs) and not outputs.list_auxiliary_states()
        self.plans: dict[Hashable, _core.Executor] = {}


_forms: dict[Hashable, _Form] = {}
_MOST_FORMS = 512
_MOST_ELEMENTS = 1 << 16


def set_winograd(enabled: bool) -> bool:
    """Allows or forbids Winograd's method in what is run or bound from now on. Returns the setting before."""
    _forms.clear()
    return _core.set_winograd(enabled)


class Operation(Entry):
    """A computed node on concrete leaves. It remembers its mode, statistics and random numbers, and refuses a gradient
    that needs a leaf which has been written since."""

    __slots__ = ("form", "leaves", "node", "tensors", "versions")

    def __init__(
        self,
        node: _core.Symbol,
        leaves: Sequence[_core.Symbol],
        inputs: Sequence[Origin | None],
        form: Hashable,
        tensors: Sequence[_core.Tensor] = (),
    ) -> None:
        """Calls of equal `form` have the same operator, attributes and types. `tensors` are those of the leaves."""
        super().__init__(inputs)
        self.node, self.leaves, self.form, self.tensors = node, leaves, form, tensors
        self.versions = [tensor.version for tensor in tensors]

    def backward(self, heads: dict[int, Value], sums: "Sums") -> None:
        outputs = self.node if len(self.node) == 1 else _core.group([*map(self.node.outputs().__getitem__, heads)])
        form = self.form, *heads
        shared = _forms.get(form)
        is_known = shared is not None
        if shared is None:
            if len(_forms) >= _MOST_FORMS:
                _forms.clear()
            shared = _forms[form] = _Form(outputs, self.leaves, self.tensors)
        wanted = [(i, origin) for i, origin in self.wanted() if shared.flows[i]]
        if not wanted:
            return
        if is_known and shared.keeps_plans and not sums.records and self._may_use_plan(wanted):
            self._run_plan(shared, outputs, heads, wanted, sums)
            return
        weights = [_core.concrete(head.tensor) for head in heads.values()]
        node = _core.grad(outputs, [self.leaves[i] for i, _ in wanted], weights)
        origins = [origin for _, origin in wanted]
        if not sums.records:
            sums.compute_and_add(origins, node.outputs())
            return
        inputs = [*self.inputs, *(head.origin for head in heads.values())]
        results = record(node, [*self.leaves, *weights], inputs, (form, tuple(i for i, _ in wanted)))
        for origin, gradient in zip(origins, results, strict=True):
            sums.add(origin, gradient)

    def _may_use_plan(self, wanted: Sequence[tuple[int, Origin]]) -> bool:
        is_unchanged = self.versions == [tensor.version for tensor in self.tensors]
        return is_unchanged and len({origin for _, origin in wanted}) == len(wanted)

    def _run_plan(
        self,
        shared: _Form,
        outputs: _core.Symbol,
        heads: dict[int, Value],
        wanted: Sequence[tuple[int, Origin]],
        sums: "Sums",
    ) -> None:
        given = {f"leaf {i}": tensor for i, tensor in enumerate(self.tensors)}
        for index, head in heads.items():
            given[f"head {index}"] = head.tensor
        for i, origin in wanted:
            if earlier := sums.totals_of(origin.entry).get(origin.output):
                given[f"sum {i}"] = earlier.tensor
        device = self.tensors[0].device
        key = device.is_gpu, device.index, *[i for i, _ in wanted], *given
        if (plan := shared.plans.get(key)) is None:
            variables = {name: _core.apply_operator("null", [], {}, name) for name in given}
            graph = outputs.substitute({leaf.name: variables[f"leaf {i}"] for i, leaf in enumerate(self.leaves)})
            leaves, weights = [variables[f"leaf {i}"] for i, _ in wanted], [variables[f"head {i}"] for i in heads]
            terms = [
                _operator("elemwise_add", variables[f"sum {i}"], gradient) if f"sum {i}" in given else gradient
                for (i, _), gradient in zip(wanted, _core.grad(graph, leaves, weights).outputs(), strict=True)
            ]
            plan = shared.plans[key] = bind_inputs(_core.group(terms), given, {}, {}, device)
        for (_, origin), total in zip(wanted, plan.forward(given, False), strict=True):
            sums.totals_of(origin.entry)[origin.output] = Value(total)

    def symbols(self, inputs: Sequence[_core.Symbol | None]) -> Sequence[_core.Symbol]:
        given = {leaf.name: symbol for leaf, symbol in zip(self.leaves, inputs, strict=True) if symbol is not None}
        return self.node.substitute(given).outputs()


def record(
    node: _core.Symbol, leaves: Sequence[_core.Symbol], inputs: Sequence[Origin | None], form: Hashable
) -> list[Value]:
    entry = Operation(node, leaves, inputs, form)
    return [Value(tensor, Origin(entry, index)) for index, tensor in enumerate(_core.compute(node, False, None))]


def _operator(name: str, *inputs: _core.Symbol) -> _core.Symbol:
    return _core.apply_operator(name, inputs, {}, name)


def _taken(whole: _core.Symbol, positions: _core.Tensor) -> _core.Symbol:
    flat = _core.apply_operator("Reshape", [whole], {"shape": "(-1,)"}, "Reshape")
    return _operator("take", flat, _core.concrete(positions))


def _scattered(whole: _core.Tensor, positions: _core.Tensor, gradient: _core.Symbol) -> _core.Symbol:
    """The gradient of `whole`, from that of its elements at row-major positions."""
    leaf = _core.concrete(whole)
    return _core.grad(_taken(leaf, positions), [leaf], [gradient])


class Picking(Entry):
    """Indexing. Its gradient costs what it picked, and not the whole array."""

    __slots__ = ("positions", "whole")

    def __init__(self, whole: Value, positions: _core.Tensor) -> None:
        super().__init__([whole.origin])
        self.whole, self.positions = whole.tensor, positions

    def compute(self) -> _core.Tensor:
        flat = _core.concrete(self.whole.reshape((self.whole.size,)))
        return _core.compute(_operator("take", flat, _core.concrete(self.positions)), False, None)[0]

    def backward(self, heads: dict[int, Value], sums: "Sums") -> None:
        ((_, origin),), head = self.wanted(), heads[0]
        if not sums.records:
            sums.scatter_later(origin, self, head.tensor)
            return
        leaf = _core.concrete(head.tensor)
        node = _scattered(self.whole, self.positions, leaf)
        sums.add(origin, record(node, [leaf], [head.origin], ("picking", head.tensor.dtype))[0])

    def symbols(self, inputs: Sequence[_core.Symbol | None]) -> Sequence[_core.Symbol]:
        return [_taken(_core.concrete(self.whole) if inputs[0] is None else inputs[0], self.positions)]


class Opaque(Entry):
    """A call with a gradient function of the user's."""

    __slots__ = ("gradients", "outputs")

    def __init__(
        self,
        inputs: Sequence[Origin | None],
        outputs: Sequence[_core.Tensor],
        gradients: Callable[[list[_core.Tensor]], list[_core.Tensor]],
    ) -> None:
        super().__init__(inputs)
        self.outputs, self.gradients = outputs, gradients

    def backward(self, heads: dict[int, Value], sums: "Sums") -> None:
        arrived = [heads[i].tensor if i in heads else filled_like(each, 0) for i, each in enumerate(self.outputs)]
        found = self.gradients(arrived)
        inputs = [*self.inputs, *(head.origin for head in heads.values())]
        entry = Opaque(inputs, found, _refuse_second_gradient) if sums.records else None
        for i, origin in self.wanted():
            if is_floating(found[i].dtype):
                sums.add(origin, Value(found[i], Origin(entry, i) if entry else None))

    def symbols(self, inputs: Sequence[_core.Symbol | None]) -> Sequence[_core.Symbol]:
        return [_core.concrete(output) for output in self.outputs]


def _refuse_second_gradient(heads: list[_core.Tensor]) -> list[_core.Tensor]:
    raise _core.MXNetError("the gradient of a Function cannot be differentiated again; write it with operators instead")


def _joined(tensors: Sequence[_core.Tensor]) -> _core.Tensor:
    joined = _core.Tensor.full((sum(each.size for each in tensors),), 0, tensors[0].dtype, tensors[0].device)
    for end, each in zip(itertools.accumulate(each.size for each in tensors), tensors, strict=True):
        joined.slice(end - each.size, end).copy_from(each.reshape((each.size,)))
    return joined


class Sums:
    """The gradients that have arrived so far, by entry and output."""

    def __init__(self, records: bool) -> None:
        # Whether computing them is itself recorded.
        self.records = records
        self._totals: dict[Entry, dict[int, Value]] = {}
        self._picked: dict[Entry, dict[int, list[tuple[Picking, _core.Tensor]]]] = {}

    def totals_of(self, entry: Entry) -> dict[int, Value]:
        return self._totals.setdefault(entry, {})

    def add(self, origin: Origin, gradient: Value) -> None:
        totals = self.totals_of(origin.entry)
        if (earlier := totals.get(origin.output)) is not None:
            leaves = [_core.concrete(earlier.tensor), _core.concrete(gradient.tensor)]
            (total,) = record(_operator("elemwise_add", *leaves), leaves, [earlier.origin, gradient.origin], "sum")
            gradient = total if self.records else Value(total.tensor)
        totals[origin.output] = gradient

    def compute_and_add(self, origins: Sequence[Origin], gradients: Sequence[_core.Symbol]) -> None:
        """As one plan, in which each addition joins the kernel that makes its term."""
        terms: dict[Origin, _core.Symbol] = {}
        for origin, gradient in zip(origins, gradients, strict=True):
            if origin in terms:
                terms[origin] = _operator("elemwise_add", terms[origin], gradient)
            elif earlier := self.totals_of(origin.entry).get(origin.output):
                terms[origin] = _operator("elemwise_add", _core.concrete(earlier.tensor), gradient)
            else:
                terms[origin] = gradient
        for origin, total in zip(terms, _core.compute(_core.group(list(terms.values())), False, None), strict=True):
            self._totals[origin.entry][origin.output] = Value(total)

    def scatter_later(self, origin: Origin, picking: Picking, gradient: _core.Tensor) -> None:
        self._picked.setdefault(origin.entry, {}).setdefault(origin.output, []).append((picking, gradient))

    def take(self, entry: Entry) -> dict[int, Value]:
        """The gradients of an entry's outputs, once all that used them has been through."""
        for output, parts in self._picked.pop(entry, {}).items():
            positions = _joined([picking.positions for picking, _ in parts])
            gradient = _core.concrete(_joined([gradient for _, gradient in parts]))
            self.compute_and_add([Origin(entry, output)], [_scattered(parts[0][0].whole, positions, gradient)])
        return self._totals.pop(entry, {})


def filled_like(tensor: _core.Tensor, number: float) -> _core.Tensor:
    return _core.Tensor.full(tensor.shape, number, tensor.dtype, tensor.device)


def entries_behind(origins: Iterable[Origin]) -> list[Entry]:
    """In the order of recording."""
    found = {origin.entry for origin in origins}
    waiting = list(found)
    while waiting:
        for origin in waiting.pop().inputs:
            if origin is not None and origin.entry not in found:
                found.add(origin.entry)
                waiting.append(origin.entry)
    return sorted(found, key=lambda entry: entry.number)


def gradients(heads: Sequence[Head], retains: bool, records: bool) -> dict[Marked, Value]:
    """The gradient of each marked array that the heads depend on. Unless it `retains` the record, this ends it."""
    if not any(head.origin.entry.needs_gradient for head in heads):
        raise _core.MXNetError("this array depends on none that needs a gradient: call attach_grad() before recording")
    sums, found = Sums(records), {}
    for origin, tensor, gradient in heads:
        if is_floating(tensor.dtype):
            sums.add(origin, gradient or Value(filled_like(tensor, 1)))
    entries = entries_behind(head.origin for head in heads)
    for entry in reversed(entries):
        arrived = sums.take(entry)
        if isinstance(entry, Marked):
            found[entry] = arrived.get(0) or Value(filled_like(entry.tensor, 0))
        elif arrived and entry.needs_gradient:
            entry.backward(arrived, sums)
    if not retains:
        for entry in entries:
            entry.end()
    return found


def backward(heads: Sequence[Head], retains: bool, training: bool) -> None:
    """Stores the gradients in the arrays that wait for them."""
    with switched(False, training):
        found = gradients(heads, retains, records=False)
        # A gradient may be a head gradient's own tensor, and that may be an array which is about to be written.
        copies = any(head.gradient is not None for head in heads)
        for marked, gradient in [(each, v.tensor.clone() if copies else v.tensor) for each, v in found.items()]:
            marked.store(gradient)


def symbol_of(origin: Origin) -> _core.Symbol:
    made: dict[Entry, Sequence[_core.Symbol]] = {}
    for entry in entries_behind([origin]):
        made[entry] = entry.symbols([made[each.entry][each.output] if each else None for each in entry.inputs])
    return made[origin.entry][origin.output]
