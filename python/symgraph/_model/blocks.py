"""A function of arrays that can also run as one graph."""

import itertools
from typing import Any

from symgraph import _core, ndarray, symbol
from symgraph._array.ndarray import NDArray, run_graph
from symgraph._base.nesting import Nested, flatten, regroup
from symgraph._base.operand import Operand
from symgraph._symbol.symbol import Symbol, group, var


class HybridBlock:
    """Subclasses write `hybrid_forward(self, F, *inputs)` with the operators of `F`. A block has no parameters."""

    def __init__(self, prefix: str | None = None, params: None = None) -> None:
        if params is not None:
            raise NotImplementedError("a HybridBlock has no parameters; pass weights as inputs, or use mx.mod.Module")
        self.prefix = prefix or ""
        self._is_hybrid = False
        # By the nesting of the inputs: their names, the graph, and the nesting of its outputs.
        self._graphs: dict[str, tuple[list[str], _core.Symbol, Nested]] = {}

    def hybrid_forward(self, F: Any, *inputs: Nested) -> Nested:  # noqa: N803
        raise NotImplementedError("a HybridBlock needs hybrid_forward")

    def initialize(self, *args: object, **kwargs: object) -> None:
        """Nothing to do without parameters."""

    def hybridize(self, active: bool = True, **options: object) -> None:
        """From now on `hybrid_forward` is called once, on symbols, and its graph runs as one plan."""
        self._is_hybrid, self._graphs = active, {}

    def __call__(self, *inputs: Nested) -> Nested:
        return self.forward(*inputs)

    def forward(self, *inputs: Nested) -> Nested:
        values = flatten(inputs, Operand, "an input")
        if any(isinstance(value, Symbol) for value in values):
            return self.hybrid_forward(symbol, *inputs)
        if not self._is_hybrid:
            return self.hybrid_forward(ndarray, *inputs)
        nesting = str(regroup(itertools.count(), inputs))
        if nesting not in self._graphs:
            names = [f"data{index}" for index in range(len(values))]
            outputs = self.hybrid_forward(symbol, *regroup(map(var, names), inputs))
            self._graphs[nesting] = names, group(flatten(outputs, Symbol, "an output"))._handle, outputs
        names, graph, outputs = self._graphs[nesting]
        return regroup(run_graph(graph, dict(zip(names, flatten(inputs, NDArray, "an input"), strict=True))), outputs)
