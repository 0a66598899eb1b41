"""Gradients of what was computed on arrays."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from symgraph import _core, _tape
from symgraph._array import NDArray
from symgraph._base import as_list, is_floating
from symgraph._symbol import Symbol
from symgraph._tape import Marked, Opaque, Origin, Value, modes

Arrays = NDArray | Sequence[NDArray]
HeadGradients = NDArray | Sequence[NDArray | None] | None


def is_recording() -> bool:
    return modes.recording


def is_training() -> bool:
    return modes.training


def set_recording(is_recording: bool) -> bool:
    """Returns the setting before."""
    before, modes.recording = modes.recording, is_recording
    return before


def set_training(train_mode: bool) -> bool:
    """Returns the setting before."""
    before, modes.training = modes.training, train_mode
    return before


@contextmanager
def _switched(recording: bool | None, training: bool | None) -> Iterator[None]:
    before = modes.recording, modes.training
    modes.recording = before[0] if recording is None else recording
    modes.training = before[1] if training is None else training
    try:
        yield
    finally:
        modes.recording, modes.training = before


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """A scope in which operators are recorded for `backward`."""
    return _switched(True, train_mode)


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """A scope in which they are not."""
    return _switched(False, train_mode)


def train_mode() -> AbstractContextManager[None]:
    return _switched(None, True)


def predict_mode() -> AbstractContextManager[None]:
    return _switched(None, False)


def mark_variables(variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write") -> None:
    """Makes `backward` put each variable's gradient in the array that is given for it."""
    marked: list[NDArray] = as_list(variables)
    requests = [grad_reqs] * len(marked) if isinstance(grad_reqs, str) else grad_reqs
    for variable, gradient, request in zip(marked, as_list(gradients), requests, strict=True):
        variable._mark(gradient, request)


def _origin_of_head(head: NDArray) -> Origin:
    if (origin := head._origin()) is None:
        raise _core.MXNetError(
            "this array has no record: compute it within autograd.record(), and pass retain_graph=True to use it twice"
        )
    return origin


def _head_gradient(head: NDArray, given: NDArray | None) -> Value:
    if given is None:
        return Value(_tape.filled_like(head._tensor, 1))
    if (given.shape, given.dtype) != (head.shape, head.dtype):
        wanted, found = (f"{each._tensor.dtype.name}{list(each.shape)}" for each in (head, given))
        raise _core.MXNetError(f"the head gradient of an array of {wanted} cannot be {found}")
    return given._value()


def _gradients(
    heads: list[NDArray], head_grads: HeadGradients, retain_graph: bool, create_graph: bool
) -> dict[Marked, Value]:
    origins = [_origin_of_head(head) for head in heads]
    if not any(origin.entry.needs_gradient for origin in origins):
        raise _core.MXNetError("this array depends on none that needs a gradient: call attach_grad() before recording")
    weights: list[NDArray | None] = [None] * len(heads) if head_grads is None else as_list(head_grads)
    seeds = [
        (origin, _head_gradient(head, weight))
        for origin, head, weight in zip(origins, heads, weights, strict=True)
        if is_floating(head._tensor.dtype)
    ]
    entries = _tape.entries_behind(origins)
    found = _tape.gradients(entries, seeds, create_graph)
    if not retain_graph:
        for entry in entries:
            entry.end()
    return found


def backward(
    heads: Arrays, head_grads: HeadGradients = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Writes or adds the gradients of the marked arrays. Each operator keeps the mode in which it was recorded.

    Unless the graph is retained this ends the record, whose arrays are constants from then on.
    """
    with pause(train_mode):
        found = _gradients(as_list(heads), head_grads, retain_graph, create_graph=False)
        # A gradient may be a head gradient's own tensor, and that may be an array which is about to be written.
        copies = head_grads is not None
        for marked, gradient in [(each, v.tensor.clone() if copies else v.tensor) for each, v in found.items()]:
            marked.store(gradient)


def grad(
    heads: Arrays,
    variables: Arrays,
    head_grads: HeadGradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """The gradients of marked arrays, in a list even for one. With `create_graph` they can be differentiated again."""
    wanted: list[NDArray] = as_list(variables)
    if any(variable._marked is None for variable in wanted):
        raise _core.MXNetError("a gradient can be taken only for an array on which attach_grad() was called")
    with pause(train_mode):
        retains = create_graph if retain_graph is None else retain_graph
        found = _gradients(as_list(heads), head_grads, retains, create_graph)
    results: list[NDArray] = []
    for variable in wanted:
        if variable._marked not in found:
            raise _core.MXNetError(f"the heads do not depend on variable {len(results)}")
        tensor, origin = found[variable._marked]
        result = NDArray(tensor.clone(), variable.context)
        if create_graph:
            # One that is constant still counts as recorded, and its own gradient is zero.
            origin = origin or Origin(_tape.Constant(variable._marked, result._tensor), 0)
            result._history = origin.entry.history(origin.output, result._tensor)
        results.append(result)
    return results


def get_symbol(x: NDArray) -> Symbol:
    """The record of an array."""
    origin = x._origin()
    return Symbol(_tape.symbol_of(origin) if origin else _core.concrete(x._tensor))


class Function:
    """A function of arrays with a gradient of your own. Override `forward` and `backward`; an instance is used once."""

    saved_tensors: tuple[NDArray, ...] = ()
    _is_used = False

    def save_for_backward(self, *args: NDArray) -> None:
        self.saved_tensors = args

    def forward(self, *inputs: NDArray) -> Arrays:
        raise NotImplementedError

    def backward(self, *output_grads: NDArray) -> Arrays:
        raise NotImplementedError

    def __call__(self, *inputs: NDArray) -> Arrays:
        if self._is_used:
            raise RuntimeError("a Function can be called once; make another instance")
        self._is_used = True
        with _switched(False, None):
            returned = self.forward(*inputs)
        if not modes.recording:
            return returned

        context = inputs[0].context
        types = [(each.shape, each._tensor.dtype) for each in inputs]
        # Copies, which the caller cannot write, and which do not refer to the record that refers to them.
        self.saved_tensors = tuple(
            each.detach().copy() if isinstance(each, NDArray) else each for each in self.saved_tensors
        )

        def gradients(arrived: list[_core.Tensor]) -> list[_core.Tensor]:
            found: list[NDArray] = as_list(self.backward(*(NDArray(each.clone(), context) for each in arrived)))
            if len(found) != len(types):
                raise ValueError(f"backward must return {len(types)} gradients, not {len(found)}")
            for index, (gradient, (shape, _)) in enumerate(zip(found, types, strict=True)):
                if gradient.shape != shape:
                    raise _core.MXNetError(f"the gradient of input {index} must be {shape}, not {gradient.shape}")
            return [gradient._tensor.to(dtype).clone() for gradient, (_, dtype) in zip(found, types, strict=True)]

        outputs: list[NDArray] = as_list(returned)
        entry = Opaque([each._value().origin for each in inputs], [each._tensor for each in outputs], gradients)
        results = [
            NDArray(each._tensor, each.context, entry.history(i, each._tensor)) for i, each in enumerate(outputs)
        ]
        return results[0] if isinstance(returned, NDArray) else tuple(results)
