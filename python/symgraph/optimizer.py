"""Rules that update weights from their gradients."""

from symgraph._model.optimizers import NAG, SGD, Adam, AdamW, Optimizer, RMSProp, Updater, create, get_updater

__all__ = ["NAG", "SGD", "Adam", "AdamW", "Optimizer", "RMSProp", "Updater", "create", "get_updater"]
