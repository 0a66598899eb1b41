"""Checkpoints, and the old way to predict with one."""

from symgraph._checkpoint import load_checkpoint, load_params, save_checkpoint
from symgraph._loops import BatchEndParam
from symgraph._predictors import FeedForward

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]
