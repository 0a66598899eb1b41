"""The seed, and random arrays."""

from symgraph._base.types import seed as seed
from symgraph.ndarray.random import *  # noqa: F403
