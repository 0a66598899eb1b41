"""Gradients of what was computed on arrays."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from symgraph import _core, _tape
from symgraph._array import NDArray
from symgraph._base import as_list
from symgraph._symbol import Symbol
from symgraph._tape import Call, History, Source, Value, modes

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


def _gradients(heads: list[NDArray], head_grads: HeadGradients, retain_graph: bool) -> dict[Source, Value]:
    if any(head._history is None for head in heads):
        raise _core.MXNetError(
            "this array has no record: compute it within autograd.record(), and pass retain_graph=True to use it twice"
        )
    if not _tape.sources_of([head._value().history for head in heads]):
        raise _core.MXNetError("this array depends on none that needs a gradient: call attach_grad() before recording")
    weights: list[NDArray | None] = [None] * len(heads) if head_grads is None else as_list(head_grads)
    pairs = [
        (head._value(), _tape.constant(_tape.filled_like(head._tensor, 1)) if weight is None else weight._value())
        for head, weight in zip(heads, weights, strict=True)
    ]
    found = _tape.gradients(pairs)
    for head in heads:
        if not retain_graph and head._source is None:
            head._history = None
    return found


def backward(
    heads: Arrays, head_grads: HeadGradients = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Writes or adds the gradients of the marked arrays. Each operator keeps the mode in which it was recorded."""
    with pause(train_mode):
        for source, gradient in _gradients(as_list(heads), head_grads, retain_graph).items():
            if source.deliver is not None:
                source.deliver(gradient)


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
    if any(variable._source is None for variable in wanted):
        raise _core.MXNetError("a gradient can be taken only for an array on which attach_grad() was called")
    with pause(train_mode):
        found = _gradients(as_list(heads), head_grads, create_graph if retain_graph is None else retain_graph)
    results: list[NDArray] = []
    for variable in wanted:
        if variable._source not in found:
            raise _core.MXNetError(f"the heads do not depend on variable {len(results)}")
        tensor, history = found[variable._source]
        results.append(NDArray(tensor, variable.context, history if create_graph else None))
    return results


def get_symbol(x: NDArray) -> Symbol:
    """The record of an array."""
    return Symbol(x._value().history.symbol)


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

        def backward_tensors(arrived: list[_core.Tensor]) -> list[_core.Tensor]:
            found: list[NDArray] = as_list(self.backward(*(NDArray(tensor, context) for tensor in arrived)))
            if len(found) != len(inputs):
                raise ValueError(f"backward must return {len(inputs)} gradients, not {len(found)}")
            return [gradient._tensor for gradient in found]

        outputs: list[NDArray] = as_list(returned)
        call = Call([each._value() for each in inputs], backward_tensors, [output._tensor for output in outputs])
        results = []
        for index, output in enumerate(outputs):
            source = Source(_core.concrete(output._tensor), output._tensor, call=call, index=index)
            results.append(NDArray(output._tensor, output.context, History(source.symbol, frozenset([source]))))
        return results[0] if isinstance(returned, NDArray) else tuple(results)
