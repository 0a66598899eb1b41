"""NumPy's meaning of 0 and () in shapes."""

from symgraph._base.scopes import is_np_shape, np_shape, set_np_shape, use_np_shape

__all__ = ["is_np_shape", "np_shape", "set_np_shape", "use_np_shape"]
