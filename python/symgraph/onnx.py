"""Exporting ONNX. `load_model` opens it."""

from symgraph._model.deployment import export_model

__all__ = ["export_model"]
