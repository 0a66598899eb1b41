"""Another way to the contrib operators."""

from symgraph.ndarray import contrib as ndarray
from symgraph.symbol import contrib as symbol

nd = ndarray
sym = symbol

__all__ = ["nd", "ndarray", "sym", "symbol"]
