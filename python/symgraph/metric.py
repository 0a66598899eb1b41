"""Metrics: MXNet's names for the C++ ones. Labels come before predictions."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from symgraph import _core
from symgraph._array import NDArray
from symgraph._base import Array, as_list

Arrays = NDArray | Sequence[NDArray]
Names = Sequence[str] | None


class EvalMetric:
    """`sum_metric` over `num_inst`. For one of your own, override `update`."""

    _default_name = ""

    def __init__(self, name: str | None = None, output_names: Names = None, label_names: Names = None) -> None:
        self.name = name or self._default_name
        self.output_names, self.label_names = output_names, label_names
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def reset(self) -> None:
        self.sum_metric: Any = 0.0
        self.num_inst: Any = 0

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        """What one output adds to the sum and to the count."""
        raise NotImplementedError

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in zip(as_list(labels), as_list(preds), strict=True):
            total, count = self._measure(label, pred)
            self.sum_metric += total
            self.num_inst += int(count)

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        self.update(
            [label[name] for name in self.label_names or label], [pred[name] for name in self.output_names or pred]
        )

    def _value(self, mean: float) -> float:
        return mean

    def get(self) -> tuple[Any, Any]:
        return self.name, self._value(self.sum_metric / self.num_inst) if self.num_inst else math.nan

    def get_name_value(self) -> list[tuple[str, float]]:
        name, value = self.get()
        return list(zip(as_list(name), as_list(value), strict=True))


def _rows(label: NDArray, pred: NDArray, axis: int) -> tuple[_core.Tensor, _core.Tensor]:
    """A row of scores for each label."""
    axis %= pred.ndim
    if axis != pred.ndim - 1:
        pred = pred.transpose([*range(axis), *range(axis + 1, pred.ndim), axis])
    return pred._tensor.reshape((pred.size // pred.shape[-1], pred.shape[-1])), label._tensor.reshape((label.size,))


class Accuracy(EvalMetric):
    """Predictions of the labels' shape are taken for classes, and any others for scores along `axis`."""

    _default_name = "accuracy"

    def __init__(
        self, axis: int = 1, name: str | None = None, output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)
        self.axis = axis

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        if pred.shape == label.shape:
            return float((pred.astype("int32") == label.astype("int32")).sum()), label.size
        return _core.accuracy(*_rows(label, pred, self.axis), 1)


class TopKAccuracy(EvalMetric):
    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(f"{name}_{top_k}", output_names, label_names)
        self.top_k = top_k

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        return _core.accuracy(*_rows(label, pred, -1), self.top_k)


class CrossEntropy(EvalMetric):
    _default_name = "cross-entropy"

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        return _core.cross_entropy(*_rows(label, pred, -1), None)


class NegativeLogLikelihood(CrossEntropy):
    _default_name = "nll-loss"


class Perplexity(EvalMetric):
    _default_name = "perplexity"

    def __init__(
        self,
        ignore_label: int | None = None,
        axis: int = -1,
        name: str | None = None,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names)
        self.ignore_label, self.axis = ignore_label, axis

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        return _core.cross_entropy(*_rows(label, pred, self.axis), self.ignore_label)

    def _value(self, mean: float) -> float:
        return math.exp(mean)


class MSE(EvalMetric):
    """As in MXNet, each batch counts once, whatever its size."""

    _default_name = "mse"

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        total, count = _core.squared_error(pred._tensor, label._tensor.reshape(pred.shape))
        return total / count, 1


class RMSE(MSE):
    _default_name = "rmse"

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        return math.sqrt(super()._measure(label, pred)[0]), 1


class MAE(EvalMetric):
    _default_name = "mae"

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        total, count = _core.absolute_error(pred._tensor, label._tensor.reshape(pred.shape))
        return total / count, 1


class Loss(EvalMetric):
    """The mean of the outputs."""

    _default_name = "loss"

    def update(self, labels: object, preds: Arrays) -> None:
        super().update(preds, preds)

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        return float(pred.sum()), pred.size


class CustomMetric(EvalMetric):
    """`feval` takes a label and a prediction in NumPy, and returns a number, or a sum and a count."""

    def __init__(
        self,
        feval: Callable[[Array, Array], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name or feval.__name__, output_names, label_names)
        self._feval, self._allows_extra = feval, allow_extra_outputs

    def update(self, labels: Arrays, preds: Arrays) -> None:
        super().update(labels, as_list(preds)[: len(as_list(labels))] if self._allows_extra else preds)

    def _measure(self, label: NDArray, pred: NDArray) -> tuple[float, float]:
        result = self._feval(label.asnumpy(), pred.asnumpy())
        return result if isinstance(result, tuple) else (result, 1)


np = CustomMetric


class CompositeEvalMetric(EvalMetric):
    _default_name = "composite"

    def __init__(
        self,
        metrics: Sequence[object] = (),
        name: str | None = None,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics = [create(metric) for metric in metrics or ()]
        super().__init__(name, output_names, label_names)

    def add(self, metric: object) -> None:
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        return self.metrics[index]

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        for metric in self.metrics:
            metric.update_dict(label, pred)

    def get(self) -> tuple[list[str], list[float]]:
        pairs = [pair for metric in self.metrics for pair in metric.get_name_value()]
        return [name for name, _ in pairs], [value for _, value in pairs]


_BY_NAME: dict[str, Callable[..., EvalMetric]] = {
    "acc": Accuracy,
    "accuracy": Accuracy,
    "top_k_acc": TopKAccuracy,
    "top_k_accuracy": TopKAccuracy,
    "ce": CrossEntropy,
    "crossentropy": CrossEntropy,
    "nll_loss": NegativeLogLikelihood,
    "perplexity": Perplexity,
    "mse": MSE,
    "rmse": RMSE,
    "mae": MAE,
    "loss": Loss,
}


def create(metric: Any, *args: object, **options: object) -> EvalMetric:
    """A metric from its name, from a function, or from a list of those."""
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **options) for each in metric])
    if not isinstance(metric, str):
        return CustomMetric(metric) if callable(metric) else metric
    if metric.lower() not in _BY_NAME:
        raise ValueError(f"there is no metric {metric!r}; use one of {', '.join(_BY_NAME)}")
    return _BY_NAME[metric.lower()](*args, **options)
