"""Random values for every variable of a graph, at scales that keep its activations near 1."""

import math

import numpy as np
from numpy.typing import NDArray

from graph import Graph, Shape

Array = NDArray[np.floating]


def random_value(graph: Graph, name: str, shape: Shape, random: np.random.Generator) -> Array:
    if name == "label":
        return random.integers(graph.nodes[-1].inputs[0].width, size=shape).astype(np.float64)
    if name.endswith(("gamma", "moving_var")):
        return random.uniform(0.5, 1.5, shape)
    if name.endswith("weight"):
        return random.normal(0, math.prod(shape[1:]) ** -0.5, shape)
    return random.normal(0, 1 if name == "data" else 0.1, shape)


def random_values(graph: Graph, dtype: str) -> dict[str, Array]:
    random = np.random.default_rng(1)
    shapes = graph.inputs | graph.weights | graph.statistics
    return {name: random_value(graph, name, shape, random).astype(dtype) for name, shape in shapes.items()}
