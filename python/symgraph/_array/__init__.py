"""Arrays, and the tape that records what is computed on them."""

# Pickles name it here.
from symgraph._array.ndarray import array as array
