"""Optimisers: MXNet's names and settings for the C++ ones."""

import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from symgraph import _core
from symgraph._array.ndarray import NDArray
from symgraph._base.context import cpu
from symgraph._symbol.symbol import Symbol

Rule: TypeAlias = _core.Sgd | _core.Adam | _core.AdamW | _core.RmsProp
Index: TypeAlias = int | str
# For each parameter of an executor, the keys under which `lr_mult` and `wd_mult` may list it; the first one counts.
Keys: TypeAlias = Mapping[str, tuple[Index, Index]]
State: TypeAlias = tuple["Stepper", _core.Executor]


class Optimizer:
    """`sym` brings its variables' `lr_mult` and `wd_mult`; a module passes it to an optimiser that is given by name.

    Weight decay spares those parameters of `param_idx2name` whose names end in neither `_weight` nor `_gamma`.
    """

    def __init__(
        self,
        *,
        learning_rate: float | None = None,
        wd: float = 0,
        rescale_grad: float = 1,
        clip_gradient: float | None = None,
        lr_scheduler: Callable[[int], float] | None = None,
        begin_num_update: int = 0,
        param_idx2name: Mapping[int, str] | None = None,
        sym: Symbol | None = None,
        multi_precision: bool = True,
        lazy_update: bool = False,
    ) -> None:
        self.lr = getattr(lr_scheduler, "base_lr", 0.01) if learning_rate is None else learning_rate
        if hasattr(lr_scheduler, "base_lr"):
            lr_scheduler.base_lr = self.lr  # type: ignore[union-attr]
        self.wd, self.rescale_grad, self.clip_gradient = wd, rescale_grad, clip_gradient
        self.lr_scheduler = lr_scheduler
        self.begin_num_update = self.num_update = begin_num_update
        self.idx2name = dict(param_idx2name or {})
        attributes = {} if sym is None else sym.attr_dict()
        self._attributes = {name: attributes.get(name, {}) for name in ([] if sym is None else sym.list_arguments())}
        self.set_lr_mult({})
        self.set_wd_mult({})

    @property
    def learning_rate(self) -> float:
        return self.lr_scheduler(self.num_update) if self.lr_scheduler else self.lr

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler:
            raise ValueError("this optimiser's scheduler sets the learning rate")
        self.lr = lr

    def _declared(self, key: str) -> dict[Index, float]:
        return {name: float(each[key]) for name, each in self._attributes.items() if key in each}

    def set_lr_mult(self, args_lr_mult: Mapping[Index, float]) -> None:
        """Factors by name or index, which take the place of the variables' own."""
        self.lr_mult = self._declared("lr_mult") | dict(args_lr_mult)

    def set_wd_mult(self, args_wd_mult: Mapping[Index, float]) -> None:
        spared: dict[Index, float] = {n: 0 for n in self.idx2name.values() if not n.endswith(("_weight", "_gamma"))}
        self.wd_mult = spared | self._declared("wd_mult") | dict(args_wd_mult)

    def _factors(self, index: Index, name: Index) -> tuple[float, float]:
        return self.lr_mult.get(index, self.lr_mult.get(name, 1)), self.wd_mult.get(index, self.wd_mult.get(name, 1))

    def _new_rule(self) -> Rule:
        raise NotImplementedError("an optimiser is one of " + ", ".join(_BY_NAME))

    def _configure(self, rule: Any) -> None:
        """Hands the rule its settings, before each step."""
        rule.learning_rate, rule.weight_decay, rule.gradient_scale = self.learning_rate, self.wd, self.rescale_grad

    def create_state(self, index: Index, weight: NDArray) -> State:
        """What `update` needs for one weight."""
        tensor, graph = weight._tensor, _core.apply_operator("null", [], {}, "weight")
        request = {"weight": _core.GradientRequest.write}
        return Stepper(self), _core.Executor(graph, {}, {}, {"weight": tensor.clone()}, request, tensor.device)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: State) -> None:
        """Updates the weight in place."""
        keys = index, self.idx2name.get(index, index) if isinstance(index, int) else index
        if self._factors(*keys)[0] == 0:
            return
        stepper, net = state
        own = net.parameters()["weight"]
        own.copy_from(weight._tensor)
        net.gradients()["weight"].copy_from(grad._tensor)
        stepper.step(net, {"weight": keys})
        weight._tensor.copy_from(own)

    create_state_multi_precision = create_state
    update_multi_precision = update


class Stepper:
    """An optimiser's C++ rule, with what that remembers of one set of parameters."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer, self._rule = optimizer, optimizer._new_rule()
        self._updates = optimizer.begin_num_update
        self._factors_from: object = None
        # The rule runs without the GIL.
        self._lock = threading.Lock()

    def step(self, net: _core.Executor, keys: Keys) -> None:
        optimizer, rule = self._optimizer, self._rule
        with self._lock:
            updates = max(self._updates, rule.steps) + 1  # A restored state has counted for itself.
            optimizer.num_update = max(optimizer.num_update, updates)
            optimizer._configure(rule)
            if self._factors_from != (keys, optimizer.lr_mult, optimizer.wd_mult):
                rule.set_factors({name: optimizer._factors(*each) for name, each in keys.items()})
                self._factors_from = keys, dict(optimizer.lr_mult), dict(optimizer.wd_mult)
            if optimizer.clip_gradient is not None and optimizer.clip_gradient > 0:
                _clip(net, keys, optimizer.clip_gradient / abs(optimizer.rescale_grad))
            rule.step(net)
            self._updates = updates

    def state(self) -> dict[str, _core.Tensor]:
        with self._lock:
            return self._rule.state()

    def restore(self, state: dict[str, _core.Tensor]) -> None:
        with self._lock:
            self._rule.restore(state)


def _clip(net: _core.Executor, keys: Keys, bound: float) -> None:
    for name, tensor in net.gradients().items():
        if name in keys:
            gradient = NDArray(tensor, cpu())
            gradient.clip(-bound, bound, out=gradient)


def without_factors(graph: _core.Symbol) -> _core.Symbol:
    """C++ multiplies a variable's `lr_mult` and `wd_mult` by the optimiser's, which here include them already."""
    variables = [value for value in graph.internals().outputs() if not value.op]
    tuned = [each for each in variables if each.attributes().keys() & {"__lr_mult__", "__wd_mult__"}]
    plain = {each.name: each.with_attribute("lr_mult", "1").with_attribute("wd_mult", "1") for each in tuned}
    return graph.substitute(plain) if plain else graph


class SGD(Optimizer):
    def __init__(self, momentum: float = 0, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = momentum

    def _new_rule(self) -> Rule:
        return _core.Sgd()

    def _configure(self, rule: _core.Sgd) -> None:
        # MXNet's momentum sums steps, not gradients, so the rate goes in before it.
        rate = self.learning_rate
        rule.learning_rate, rule.weight_decay, rule.gradient_scale = 1, rate * self.wd, rate * self.rescale_grad
        rule.momentum = self.momentum


class NAG(SGD):
    def _configure(self, rule: _core.Sgd) -> None:
        super()._configure(rule)
        rule.nesterov = True


class Adam(Optimizer):
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _new_rule(self) -> Rule:
        return _core.Adam()

    def _configure(self, rule: _core.Adam) -> None:
        super()._configure(rule)
        rule.beta1, rule.beta2 = self.beta1, self.beta2
        # MXNet adds epsilon before it corrects the bias.
        rule.epsilon = self.epsilon / math.sqrt(1 - self.beta2 ** (rule.steps + 1))


class AdamW(Adam):
    def _new_rule(self) -> Rule:
        return _core.AdamW()


class RMSProp(Optimizer):
    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.gamma1, self.gamma2, self.epsilon, self.centered = gamma1, gamma2, epsilon, centered

    def _new_rule(self) -> Rule:
        return _core.RmsProp()

    def _configure(self, rule: _core.RmsProp) -> None:
        super()._configure(rule)
        rule.alpha, rule.momentum, rule.centered = self.gamma1, self.gamma2 if self.centered else 0, bool(self.centered)
        # MXNet adds epsilon under the root. This agrees with it for large and for vanishing gradients.
        rule.epsilon = math.sqrt(self.epsilon)


_BY_NAME = {kind.__name__.lower(): kind for kind in (SGD, NAG, Adam, AdamW, RMSProp)}


def create(name: str, **options: Any) -> Optimizer:
    if name.lower() not in _BY_NAME:
        raise ValueError(f"there is no optimiser {name!r}; use one of {', '.join(_BY_NAME)}")
    return _BY_NAME[name.lower()](**options)


class Updater:
    """Called with an index, a gradient and a weight, it keeps each weight's state."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self._states: dict[Index, State] = {}

    def __call__(self, index: Index, grad: NDArray, weight: NDArray) -> None:
        if index not in self._states:
            self._states[index] = self.optimizer.create_state(index, weight)
        self.optimizer.update(index, weight, grad, self._states[index])


get_updater = Updater
