"""Checkpoints, and the old way to predict with one."""

from symgraph._model.checkpoint import load_checkpoint, load_params, save_checkpoint
from symgraph._model.loops import BatchEndParam
from symgraph._model.predictors import FeedForward

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]
