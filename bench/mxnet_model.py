"""A model's folder: its graph as symgraph saves it, and a value for each variable."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from mxnet_engines import Array, Arrays, Job, SymgraphProgram

Node = dict[str, Any]

# How much random weights may magnify a relative change of the inputs, and so rounding errors.
MOST_MAGNIFICATION = 100


class SavedGraph:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.json = json.loads(path.read_text(encoding="utf-8"))
        self.nodes: list[Node] = self.json["nodes"]

    def variables(self) -> set[str]:
        return {node["name"] for node in self.nodes if node["op"] == "null"}

    def upstream(self, entries: Iterable[list[int]]) -> list[Node]:
        reached = {entry[0] for entry in entries}
        for index in reversed(range(len(self.nodes))):
            if index in reached:
                reached.update(entry[0] for entry in self.nodes[index]["inputs"])
        return [self.nodes[index] for index in reached]

    def feeding(self, op: str, port: int) -> set[str]:
        """The variables behind one input of every such operator."""
        entries = [node["inputs"][port] for node in self.nodes if node["op"] == op]
        return {node["name"] for node in self.upstream(entries) if node["op"] == "null"}

    def outputs_after(self, op: str) -> list[str]:
        heads = enumerate(self.json["heads"])
        return [f"output{i}" for i, head in heads if any(node["op"] == op for node in self.upstream([head]))]

    def compute_in_float32(self, prefixes: tuple[str, ...]) -> None:
        """In a float64 graph, puts casts around the operators whose names begin so."""
        rebuilt: list[Node] = []
        places: list[int] = []

        def cast(entry: list[int], dtype: str) -> list[int]:
            name = f"oracle_cast{len(rebuilt)}"
            rebuilt.append({"op": "Cast", "name": name, "attrs": {"dtype": dtype}, "inputs": [entry]})
            return [len(rebuilt) - 1, 0, 0]

        def read(entry: list[int]) -> list[int]:
            moved = [places[entry[0]], *entry[1:]]
            return cast(moved, "float64") if self.nodes[entry[0]]["op"].startswith(prefixes) else moved

        for node in self.nodes:
            inputs = [read(entry) for entry in node["inputs"]]
            if node["op"].startswith(prefixes):
                inputs = [cast(entry, "float32") for entry in inputs]
            places.append(len(rebuilt))
            rebuilt.append(node | {"inputs": inputs})
        heads = [read(entry) for entry in self.json["heads"]]
        variables = [places[index] for index in self.json["arg_nodes"]]
        self.nodes = rebuilt
        self.json = {"nodes": rebuilt, "arg_nodes": variables, "heads": heads, "attrs": self.json["attrs"]}


def random_value(name: str, shape: list[int], is_input: bool, random: np.random.Generator) -> Array:
    """Weights keep the size of activations steady from layer to layer; inputs are valid labels too."""
    if is_input or "label" in name:
        return random.uniform(0, 1, shape)
    if name.endswith(("_var", "_gamma")):
        return random.uniform(0.5, 1, shape) + (0.5 if name.endswith("_var") else 0)
    return random.normal(0, np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1, shape)


def random_transcripts(shape: list[int], random: np.random.Generator) -> Array:
    """Classes 1 and 2 in turn: 0 would be padding, and a repeat takes a step more than the sequence may have."""
    return 1 + (np.arange(shape[-1]) + random.integers(2, size=(*shape[:-1], 1))) % 2


def magnification(symgraph: SymgraphProgram, job: Job, inputs: Iterable[str], ignored: list[str]) -> float:
    step = 1e-6
    nudged = {name: job.values[name] * (1 + step) for name in inputs if job.values[name].dtype.kind == "f"}
    before, after = symgraph.run(job), symgraph.run(Job(job.graph, job.values | nudged))
    changes = [
        np.linalg.norm(after[name].astype(float) - output) / (np.linalg.norm(output.astype(float)) + 1e-30)
        for name, output in before.items()
        if name not in ignored
    ]
    return float(np.max(changes, initial=0)) / step


def gather_values(symgraph: SymgraphProgram, folder: Path, graph: SavedGraph, shapes: dict[str, list[int]]) -> Arrays:
    """Those of the folder's files, and random ones for the rest."""
    values: Arrays = {}
    for file in folder.glob("*.params"):
        symgraph("convert", file, symgraph.work / "given.npz", "--graph", graph.path)
        values |= np.load(symgraph.work / "given.npz")
    for file in folder.glob("inputs.npz"):
        values |= np.load(file)
    if values.keys() >= graph.variables():
        return values

    known = {name: list(value.shape) for name, value in values.items()} | shapes
    options = [f"--shape={name}={','.join(map(str, shape))}" for name, shape in known.items()]
    report = json.loads(symgraph("infer", graph.path, *options, "--json"))
    random = np.random.default_rng(1)
    transcripts = graph.feeding("CTCLoss", 1)
    indices = graph.feeding("Embedding", 0)
    table_sizes = [int(node["attrs"]["input_dim"]) for node in graph.nodes if node["op"] == "Embedding"]
    weights = []
    for name, found in (report["arguments"] | report["auxiliary"]).items():
        if name in values:
            continue
        shape = found["shape"]
        if name in transcripts:
            value = random_transcripts(shape, random)
        elif name in indices and name in shapes:
            value = random.integers(min(table_sizes), size=shape)
        else:
            value = random_value(name, shape, name in shapes, random)
        values[name] = value.astype(found["dtype"] or "float32")
        if name.endswith("weight") and name not in shapes:
            weights.append(name)

    # Activations grow along residual branches that nothing normalises, until float32 cannot follow them.
    ranked = graph.outputs_after("_contrib_MultiBoxDetection")
    for _ in range(4 if weights else 0):
        if magnification(symgraph, Job(graph.path, values), shapes.keys() & values, ranked) <= MOST_MAGNIFICATION:
            break
        values |= {name: values[name] * 0.7 for name in weights}
    return values
