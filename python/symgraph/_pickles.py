"""Lets the pickles of version 0.1 load, which name a class by the module that it had then."""

import sys

from symgraph._base import context
from symgraph._model import batches, callbacks, initializers, loops, metrics, optimizers, schedules

for module in (context, batches, callbacks, initializers, loops, metrics, optimizers, schedules):
    sys.modules[f"symgraph._{module.__name__.rpartition('.')[2]}"] = module
