"""Optimisers: MXNet's names and settings for the C++ ones."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from symgraph import _core
from symgraph._array import NDArray
from symgraph._context import cpu

Rule: TypeAlias = _core.Sgd | _core.Adam | _core.AdamW | _core.RmsProp
Index: TypeAlias = int | str


class Optimizer:
    """Weight decay spares the parameters whose names end in neither `_weight` nor `_gamma`."""

    def __init__(
        self,
        learning_rate: float = 0.01,
        wd: float = 0,
        rescale_grad: float = 1,
        clip_gradient: float | None = None,
        lr_scheduler: Callable[[int], float] | None = None,
        begin_num_update: int = 0,
        param_idx2name: Mapping[int, str] | None = None,
        sym: object = None,
        multi_precision: bool = True,
        lazy_update: bool = False,
    ) -> None:
        self.lr, self.wd = learning_rate, wd
        self.rescale_grad, self.clip_gradient = rescale_grad, clip_gradient
        self.lr_scheduler = lr_scheduler
        if hasattr(lr_scheduler, "base_lr"):
            lr_scheduler.base_lr = learning_rate  # type: ignore[union-attr]
        self.begin_num_update = self.num_update = begin_num_update
        self.idx2name = dict(param_idx2name or {})
        self.lr_mult: dict[Index, float] = {}
        self.wd_mult: dict[Index, float] = {}

    @property
    def learning_rate(self) -> float:
        return self.lr_scheduler(self.num_update) if self.lr_scheduler else self.lr

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler:
            raise ValueError("this optimiser's scheduler sets the learning rate")
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: Mapping[Index, float]) -> None:
        self.lr_mult = dict(args_lr_mult)

    def set_wd_mult(self, args_wd_mult: Mapping[Index, float]) -> None:
        self.wd_mult = dict(args_wd_mult)

    def _new_rule(self) -> Rule:
        raise NotImplementedError("an optimiser is one of " + ", ".join(_BY_NAME))

    def _configure(self, rule: Any) -> None:
        """Hands the rule its own settings, before each step."""

    def _factors(self, name: Index, has_own_decay: bool = False) -> tuple[float, float]:
        decays = has_own_decay or isinstance(name, int) or name.endswith(("_weight", "_gamma"))
        return self.lr_mult.get(name, 1), self.wd_mult.get(name, decays)

    def _step(self, rule: Rule, net: _core.Executor, factors: Mapping[str, tuple[float, float]]) -> None:
        self.num_update = max(self.num_update, self.begin_num_update + rule.steps + 1)
        rule.learning_rate, rule.weight_decay = self.learning_rate, self.wd
        rule.set_factors(factors)
        self._configure(rule)
        if self.clip_gradient is not None:
            bound = self.clip_gradient / self.rescale_grad
            for name, tensor in net.gradients().items():
                if name in factors:
                    gradient = NDArray(tensor, cpu())
                    gradient.clip(-bound, bound, out=gradient)
        rule.step(net, self.rescale_grad)

    def create_state(self, index: Index, weight: NDArray) -> tuple[Rule, _core.Executor]:
        """What `update` needs for one weight."""
        tensor, graph = weight._tensor, _core.apply_operator("null", [], {}, "weight")
        request = {"weight": _core.GradientRequest.write}
        return self._new_rule(), _core.Executor(graph, {}, {}, {"weight": tensor.clone()}, request, tensor.device)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: tuple[Rule, _core.Executor]) -> None:
        """Updates the weight in place."""
        rule, net = state
        own = net.parameters()["weight"]
        own.copy_from(weight._tensor)
        net.gradients()["weight"].copy_from(grad._tensor)
        factors = self._factors(self.idx2name.get(index, index) if isinstance(index, int) else index)
        if factors[0] != 0:
            self._step(rule, net, {"weight": factors})
            weight._tensor.copy_from(own)

    create_state_multi_precision = create_state
    update_multi_precision = update


class SGD(Optimizer):
    def __init__(self, momentum: float = 0, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = momentum

    def _new_rule(self) -> Rule:
        return _core.Sgd()

    def _configure(self, rule: _core.Sgd) -> None:
        rule.momentum = self.momentum


class NAG(SGD):
    def _configure(self, rule: _core.Sgd) -> None:
        rule.momentum, rule.nesterov = self.momentum, True


class Adam(Optimizer):
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _new_rule(self) -> Rule:
        return _core.Adam()

    def _configure(self, rule: _core.Adam) -> None:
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
        super().__init__(learning_rate, **options)
        self.gamma1, self.gamma2, self.epsilon, self.centered = gamma1, gamma2, epsilon, centered

    def _new_rule(self) -> Rule:
        return _core.RmsProp()

    def _configure(self, rule: _core.RmsProp) -> None:
        rule.alpha, rule.momentum, rule.centered = self.gamma1, self.gamma2 if self.centered else 0, self.centered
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
        self.states: dict[Index, tuple[Rule, _core.Executor]] = {}

    def __call__(self, index: Index, grad: NDArray, weight: NDArray) -> None:
        if index not in self.states:
            self.states[index] = self.optimizer.create_state(index, weight)
        self.optimizer.update(index, weight, grad, self.states[index])


get_updater = Updater
