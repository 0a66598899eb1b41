"""Gradients of what was computed on arrays."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from symgraph import _core
from symgraph._array import tape
from symgraph._array.ndarray import NDArray
from symgraph._array.tape import Opaque, Origin, modes, switched
from symgraph._base.types import as_list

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


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """A scope in which operators are recorded for `backward`."""
    return switched(True, train_mode)


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """A scope in which they are not."""
    return switched(False, train_mode)


def train_mode() -> AbstractContextManager[None]:
    return switched(None, True)


def predict_mode() -> AbstractContextManager[None]:
    return switched(None, False)


def mark_variables(variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write") -> None:
    """Makes `backward` put each variable's gradient in the array that is given for it."""
    marked: list[NDArray] = as_list(variables)
    requests = [grad_reqs] * len(marked) if isinstance(grad_reqs, str) else grad_reqs
    for variable, gradient, request in zip(marked, as_list(gradients), requests, strict=True):
        variable._mark(gradient, request)


def _heads(heads: Arrays, gradients: HeadGradients) -> list[tape.Head]:
    arrays: list[NDArray] = as_list(heads)
    weights: list[NDArray | None] = [None] * len(arrays) if gradients is None else as_list(gradients)
    return [head._as_head(weight) for head, weight in zip(arrays, weights, strict=True)]


def backward(
    heads: Arrays, head_grads: HeadGradients = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Writes or adds the gradients of the marked arrays. Each operator keeps the mode in which it was recorded.

    Unless the graph is retained this ends the record, whose arrays are constants from then on.
    """
    tape.backward(_heads(heads, head_grads), retain_graph, train_mode)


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
        found = tape.gradients(_heads(heads, head_grads), retains, create_graph)
    results: list[NDArray] = []
    for variable in wanted:
        if variable._marked not in found:
            raise _core.MXNetError(f"the heads do not depend on variable {len(results)}")
        tensor, origin = found[variable._marked]
        result = NDArray(tensor.clone(), variable.context)
        if create_graph:
            # One that is constant still counts as recorded, and its own gradient is zero.
            origin = origin or Origin(tape.Constant(variable._marked, result._tensor), 0)
            result._record = origin.entry.record_of(origin.output, result._tensor)
        results.append(result)
    return results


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
        with switched(False, None):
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
            NDArray(each._tensor, each.context, entry.record_of(i, each._tensor)) for i, each in enumerate(outputs)
        ]
        return results[0] if isinstance(returned, NDArray) else tuple(results)
