"""What `Module.fit` can call after a batch or an epoch."""

import logging
import time
from collections.abc import Callable

from symgraph._model.checkpoint import Parameters, Path, save_checkpoint
from symgraph._model.loops import BatchEndParam
from symgraph._symbol.symbol import Symbol


def do_checkpoint(prefix: Path, period: int = 1) -> Callable[[int, Symbol, Parameters, Parameters], None]:
    """Saves a checkpoint after every so many epochs."""

    def save(epoch: int, symbol: Symbol, arg_params: Parameters, aux_params: Parameters) -> None:
        if (epoch + 1) % max(period, 1) == 0:
            save_checkpoint(prefix, epoch + 1, symbol, arg_params, aux_params)

    return save


class Speedometer:
    """After every so many batches, logs the speed and the metric: over those, or without `auto_reset` the epoch's."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self._last = time.monotonic()

    def __call__(self, param: BatchEndParam) -> None:
        if param.nbatch % self.frequent != 0:
            return
        before, self._last = self._last, time.monotonic()
        if param.nbatch == 0:
            return
        values = ""
        if param.eval_metric is not None:
            values = "".join(f"\t{name}={value:f}" for name, value in param.eval_metric.get_name_value())
            if self.auto_reset:
                param.eval_metric.reset_local()
        speed = self.frequent * self.batch_size / (self._last - before)
        logging.info("Epoch[%d] Batch [%d]\tSpeed: %.2f samples/sec%s", param.epoch, param.nbatch, speed, values)
