"""What `Module.fit` can call after a batch or an epoch."""

from symgraph._model.callbacks import Speedometer, do_checkpoint

__all__ = ["Speedometer", "do_checkpoint"]
