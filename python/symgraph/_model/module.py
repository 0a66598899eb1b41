"""Module: a symbol with its parameters and its optimiser."""

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Self

from symgraph import _core
from symgraph._array.ndarray import NDArray
from symgraph._array.tape import filled_like
from symgraph._base.context import Context, one_context
from symgraph._base.operators import own_initializers
from symgraph._base.types import Shape, as_list, core_dtype, is_floating
from symgraph._model import optimizers as _optimizers
from symgraph._model.batches import DataBatch, DataDesc
from symgraph._model.checkpoint import (
    Parameters,
    Path,
    load_checkpoint,
    parameters_path,
    read_parameters,
    save_checkpoint,
    write_parameters,
)
from symgraph._model.initializers import InitDesc, Initializer
from symgraph._model.loops import SMALL_WEIGHTS, BaseModule, Batches, Settings
from symgraph._model.metrics import EvalMetric
from symgraph._model.optimizers import Optimizer, Stepper, without_factors
from symgraph._symbol.executor import PredictionGradient, Requests, Runner, requests_by_name, zeros_for
from symgraph._symbol.symbol import Symbol

# DataDesc objects, or pairs of a name and a shape.
Descriptions = Sequence[Any] | None


def _described(shapes: Descriptions) -> list[DataDesc]:
    return [each if hasattr(each, "dtype") else DataDesc(*each) for each in shapes or ()]


def _states_path(prefix: Path, epoch: int) -> str:
    return parameters_path(prefix, epoch).removesuffix("params") + "states"


class Module(BaseModule):
    """Batches may have any shape that fits the parameters; each new one is planned once."""

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | list[Context] | None = None,
        work_load_list: object = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
    ) -> None:
        self.symbol, self.logger = symbol, logger
        self.data_names, self.label_names = list(data_names or ()), list(label_names or ())
        self._state_names = list(state_names or ())
        self._fixed = set(fixed_param_names or ())
        self._context = one_context(context)
        arguments = symbol.list_arguments()
        if unknown := [name for name in (*self.data_names, *self._fixed, *self._state_names) if name not in arguments]:
            raise ValueError(f"the symbol has no argument {unknown[0]!r}; it has {', '.join(arguments[:8])}, ...")
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._arg_params: Parameters = {}
        self._aux_params: Parameters = {}
        self.data_shapes: list[DataDesc] = []
        self.label_shapes: list[DataDesc] | None = None
        self._outputs: list[NDArray] = []
        self._saved_states: str | None = None

    @classmethod
    def load(cls, prefix: Path, epoch: int, load_optimizer_states: bool = False, **options: Any) -> Self:
        """A module that has a checkpoint's parameters once it is bound."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        module = cls(symbol, **options)
        module._arg_params, module._aux_params, module.params_initialized = arg_params, aux_params, True
        module._saved_states = _states_path(prefix, epoch) if load_optimizer_states else None
        return module

    def save_checkpoint(
        self, prefix: Path, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = False
    ) -> None:
        if save_optimizer_states:
            self._require("init_optimizer")
        save_checkpoint(prefix, epoch, self.symbol, *self.get_params())
        if save_optimizer_states:
            self.save_optimizer_states(_states_path(prefix, epoch))

    def _require(self, step: str) -> None:
        done = {
            "bind": self.binded,
            "init_params": self.params_initialized,
            "init_optimizer": self.optimizer_initialized,
        }
        if not done[step]:
            raise _core.MXNetError(f"call the module's {step} first")

    # Binding.

    def bind(
        self,
        data_shapes: Descriptions,
        label_shapes: Descriptions = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: "Module | None" = None,
        grad_req: Requests = "write",
    ) -> None:
        """Infers the parameters' shapes. Binding again keeps their values; a `shared_module` lends its own.

        It lends its optimiser too, if it has one.
        """
        if self.binded and not force_rebind:
            self.logger.warning("The module is bound already; pass force_rebind=True to bind it again")
            return
        arguments = self.symbol.list_arguments()
        data, labels = _described(data_shapes), _described(label_shapes)
        if sorted(each.name for each in data) != sorted(self.data_names):
            raise ValueError(f"the module's data are {self.data_names}, not {[each.name for each in data]}")
        inputs = {each.name: each for each in data + labels if each.name in arguments}
        self._states = self._zero_states(inputs)
        inputs |= {name: DataDesc(name, state.shape, state.dtype) for name, state in self._states.items()}
        absent = [n for n in arguments if n not in inputs and (n in self.label_names or n.endswith("label"))]
        graph = _core.without_labels(self.symbol._handle, absent)

        owner = shared_module or self
        if shared_module is not None:
            shared_module._require("init_params")
        known = owner._arg_params | owner._aux_params if owner.params_initialized else {}
        values = {name: each._tensor for name, each in known.items() if name not in inputs and name not in absent}
        shapes = {name: each.shape for name, each in inputs.items()}
        dtypes = {name: core_dtype(each.dtype) for name, each in inputs.items()}
        learned = [name for name in arguments if name not in (*inputs, *absent) and name not in self._fixed]
        wanted = learned + (self.data_names if inputs_need_grad else []) if for_training else []
        requests = {name: each for name, each in requests_by_name(arguments, grad_req).items() if name in wanted}
        for found in _core.infer(graph, shapes, dtypes, partial=True).arguments if requests else ():
            if found.dtype is not None and not is_floating(found.dtype):
                requests.pop(found.name, None)
        graph = without_factors(graph) if requests else graph
        self._runner = Runner(_core.Executor(graph, shapes, dtypes, values, requests, self._context._device), graph)
        self._requests = requests
        self._prediction_gradient = PredictionGradient(self._runner, graph, list(requests), self._context._device)
        # The inputs and the parameters' versions of a last `forward` that did not train.
        self._predicted_from: tuple[dict[str, _core.Tensor], list[int]] | None = None

        bound = {name: NDArray(tensor, self._context) for name, tensor in self._runner.net.parameters().items()}
        self._aux_params = {name: bound[name] for name in self.symbol.list_auxiliary_states()}
        self._arg_params = {name: bound[name] for name in arguments if name in bound}
        self._learned = {name: (index, name) for index, name in self._numbered().items() if name in requests}
        self._unset = {name for name in bound if name not in values}
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self.binded, self.params_initialized = True, owner.params_initialized or not bound
        self._input_names = set(inputs)
        self.reshape(data, labels)
        if shared_module is not None and shared_module.optimizer_initialized:
            self.borrow_optimizer(shared_module)

    def _zero_states(self, inputs: Mapping[str, DataDesc]) -> Parameters:
        if not self._state_names:
            return {}
        shapes = {name: each.shape for name, each in inputs.items()}
        dtypes = {name: core_dtype(each.dtype) for name, each in inputs.items()}
        found = {each.name: each for each in _core.infer(self.symbol._handle, shapes, dtypes).arguments}
        return {name: zeros_for(found[name], self._context) for name in self._state_names}

    def _numbered(self) -> dict[int, str]:
        """The parameters, by the index under which an optimiser may know them."""
        inputs = {*self.data_names, *self.label_names, *self._state_names}
        return dict(enumerate(name for name in self.symbol.list_arguments() if name not in inputs))

    def _prepare(self, train_data: Batches, force_rebind: bool) -> None:
        if force_rebind or not self.for_training:
            self.bind(train_data.provide_data, train_data.provide_label, force_rebind=True)

    def reshape(self, data_shapes: Descriptions, label_shapes: Descriptions = None) -> None:
        """Notes the shapes. `forward` follows its batch with or without this."""
        self._require("bind")
        self.data_shapes, self.label_shapes = _described(data_shapes), _described(label_shapes) or None
        self._data_order = [each.name for each in self.data_shapes]
        self._label_order = [each.name for each in self.label_shapes or ()]

    @property
    def _label_shapes(self) -> list[DataDesc] | None:
        """Private in MXNet too, but its tutorial on prediction passes it to `bind`."""
        return self.label_shapes

    @property
    def output_names(self) -> list[str]:
        return self.symbol.list_outputs()

    @property
    def output_shapes(self) -> list[tuple[str, Shape]]:
        self._require("bind")
        shapes = self.symbol.infer_shape_partial(**dict(self.data_shapes))[1] or []
        return list(zip(self.output_names, shapes, strict=True))

    # Parameters.

    def get_params(self) -> tuple[Parameters, Parameters]:
        """The module's own arrays, which training changes: the arguments and the auxiliary states."""
        self._require("init_params")
        return dict(self._arg_params), dict(self._aux_params)

    def init_params(
        self,
        initializer: Initializer | None = SMALL_WEIGHTS,
        arg_params: Parameters | None = None,
        aux_params: Parameters | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copies the given values and initialises the rest. Nothing changes if a value is missing or misshapen."""
        self._require("bind")
        if self.params_initialized and not force_init:
            if arg_params or aux_params:
                warnings.warn("the module keeps its parameters; pass force_init=True to replace them", stacklevel=2)
            return
        parts = [(self._arg_params, arg_params), (self._aux_params, aux_params)]
        for own, given in parts:
            if given is not None and not allow_missing and (missing := [name for name in own if name not in given]):
                raise _core.MXNetError(f"there is no value for {', '.join(missing[:8])}; pass allow_missing=True")
            for name, value in (given or {}).items():
                if name in own and not isinstance(value, NDArray):
                    raise TypeError(f"{name} must be an NDArray, not {type(value).__name__}")
                if name in own and value.shape != own[name].shape:
                    raise _core.MXNetError(f"{name} must have the shape {own[name].shape}, not {value.shape}")
        attributes = {}
        if initializer is not None:
            attributes = self.symbol.attr_dict()
            for name, init in own_initializers(self.symbol._handle).items():
                attributes.setdefault(name, {}).setdefault("__init__", init)
        for own, given in parts:
            for name, target in own.items():
                if given is not None and name in given:
                    target._tensor.copy_from(given[name]._tensor)
                elif initializer is not None:
                    initializer(InitDesc(name, attributes.get(name)), target)
                elif name in self._unset:
                    target._tensor.fill(0)
        self._unset = set()
        self.params_initialized = True

    def set_params(
        self,
        arg_params: Parameters,
        aux_params: Parameters,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Values that the symbol has no use for are ignored. With `allow_missing` that takes `allow_extra` too."""
        if allow_missing and not allow_extra:
            # Or names that are all wrong would load nothing, unnoticed.
            extra = {*(arg_params or ()), *(aux_params or ())} - set(self.symbol.list_inputs())
            if extra:
                raise ValueError(f"the symbol has no variable {min(extra)!r}; pass allow_extra=True")
        self.init_params(None, arg_params, aux_params, allow_missing, force_init)

    def save_params(self, fname: Path) -> None:
        write_parameters(fname, *self.get_params())

    def load_params(self, fname: Path) -> None:
        self.set_params(*read_parameters(fname))

    # Running.

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        if not (self.binded and self.params_initialized):
            self._require("init_params" if self.binded else "bind")
        inputs = {name: each._tensor for name, each in zip(self._data_order, data_batch.data, strict=True)}
        if self._label_order and (labels := getattr(data_batch, "label", None)):
            inputs |= {
                n: each._tensor for n, each in zip(self._label_order, labels, strict=False) if n in self._input_names
            }
        training = self.for_training if is_train is None else bool(is_train)
        inputs |= {name: state._tensor for name, state in self._states.items()}
        if training or self.inputs_need_grad:
            # `backward` reads them again, and by then an iterator may have filled its arrays with the next batch.
            inputs = {name: tensor.clone() for name, tensor in inputs.items()}
        self._outputs = []  # Lets the executor use their memory again.
        if training or not self._requests:
            results, self._predicted_from = self._runner.forward(inputs, training), None
        else:
            results, self._predicted_from = self._runner.predict_repeatably(inputs), (inputs, self._versions(inputs))
        self._outputs = [NDArray(tensor, self._context) for tensor in results]

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """Those of the last `forward`, which later ones do not overwrite."""
        return list(self._outputs) if merge_multi_context else [[output] for output in self._outputs]

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._require("bind")
        if self.for_training and not self._requests:
            return
        heads = [head._tensor for head in as_list(out_grads)]
        if self._predicted_from is None:
            self._runner.net.backward(heads)
            return
        inputs, versions = self._predicted_from
        if versions != self._versions(inputs):
            raise _core.MXNetError("an input or a parameter was written after forward; run forward again")
        outputs = [output._tensor for output in self._outputs]
        heads = heads or [filled_like(output, 1) for output in outputs]
        heads = [head.to(output.dtype) for head, output in zip(heads, outputs, strict=True)]
        found = self._prediction_gradient.compute(inputs, heads)
        for name, gradient in self._runner.net.gradients().items():
            NDArray(gradient, self._context)._store_gradient(found[name], self._requests[name])

    def _versions(self, inputs: Mapping[str, _core.Tensor]) -> list[int]:
        return [tensor.version for tensor in (*inputs.values(), *(each._tensor for each in self._arg_params.values()))]

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of `state_names`, which each `forward` reads."""
        self._require("bind")
        states = list(self._states.values())
        return list(states) if merge_multi_context else [[state] for state in states]

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Copies in arrays, such as the last outputs, or else fills the states with a value."""
        self._require("bind")
        if (states is None) == (value is None):
            raise ValueError("give either states or a value")
        given = [value] * len(self._states) if states is None else [as_list(each)[0] for each in states]
        for state, new in zip(self._states.values(), given, strict=True):
            state[...] = new

    @property
    def _exec_group(self) -> SimpleNamespace:
        """Private in MXNet, but the only way there to reach a module's gradients. Each has a list with one array."""
        self._require("bind")
        gradients = {name: NDArray(each, self._context) for name, each in self._runner.net.gradients().items()}
        return SimpleNamespace(
            param_names=list(self._arg_params),
            param_arrays=[[each] for each in self._arg_params.values()],
            grad_arrays=[[gradients.get(name)] for name in self._arg_params],
            aux_names=list(self._aux_params),
            aux_arrays=[[each] for each in self._aux_params.values()],
        )

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        if not self.inputs_need_grad:
            raise _core.MXNetError("bind the module with inputs_need_grad=True")
        tensors = self._runner.net.gradients()
        gradients = [NDArray(tensors[name], self._context) if name in tensors else None for name in self._data_order]
        return list(gradients) if merge_multi_context else [[gradient] for gradient in gradients]

    def update_metric(self, eval_metric: EvalMetric, labels: Sequence[NDArray] | None) -> None:
        named = dict(zip(self._label_order or self.label_names, labels or (), strict=False))
        eval_metric.update_dict(named, dict(zip(self.output_names, self._outputs, strict=True)))

    # The optimiser.

    def init_optimizer(
        self,
        kvstore: object = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Settings = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """An optimiser that is given by name divides the gradients by the batch size that was bound."""
        self._require("bind")
        if self.optimizer_initialized and not force_init:
            self.logger.warning("The module keeps its optimiser; pass force_init=True to init_optimizer to replace it")
            return
        if isinstance(kvstore, str) and kvstore.startswith("dist"):
            raise NotImplementedError(
                "there is no parameter server; `symgraph train` under mpirun uses several machines"
            )
        if isinstance(optimizer, str):
            first = self.data_shapes[0]
            batch_size = first.shape[DataDesc.get_batch_axis(first.layout)]
            defaults = {"rescale_grad": 1 / batch_size, "sym": self.symbol, "param_idx2name": self._numbered()}
            optimizer = _optimizers.create(optimizer, **defaults | dict(optimizer_params))
        if type(optimizer).update is not Optimizer.update:
            raise NotImplementedError("a module cannot call an optimiser's own `update`; use get_updater")
        optimizer.idx2name = optimizer.idx2name or self._numbered()
        self._optimizer, self._stepper = optimizer, Stepper(optimizer)
        self.optimizer_initialized = True
        if self._saved_states is not None:
            self.load_optimizer_states(self._saved_states)
            self._saved_states = None

    def borrow_optimizer(self, shared_module: "Module") -> None:
        """Goes on with the optimiser, and its state, of a module whose parameters this one shares."""
        shared_module._require("init_optimizer")
        self._optimizer, self._stepper = shared_module._optimizer, shared_module._stepper
        self.optimizer_initialized = True

    def update(self) -> None:
        self._require("init_optimizer")
        if self._learned:
            self._stepper.step(self._runner.net, self._learned)

    def save_optimizer_states(self, fname: Path) -> None:
        """Writes an npz file; MXNet's were pickles, which cannot be read."""
        self._require("init_optimizer")
        _core.save_tensors(self._stepper.state(), os.fspath(fname), ".npz")

    def load_optimizer_states(self, fname: Path) -> None:
        self._require("init_optimizer")
        self._stepper.restore(_core.load_tensors(os.fspath(fname)))
