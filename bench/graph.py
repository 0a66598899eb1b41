"""Builds MXNet symbol JSON: the one description of a network that every engine runs."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Shape = tuple[int, ...]
Attribute = bool | int | float | str | Shape


@dataclass(frozen=True)
class Value:
    """One output of a node. `width` is its number of channels or features, which sizes the next layer's weights."""

    node: int
    width: int
    output: int = 0


@dataclass(frozen=True)
class Node:
    op: str
    name: str
    inputs: tuple[Value, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass
class Graph:
    """Nodes in order; the last one is the output."""

    nodes: list[Node] = field(default_factory=list)
    # Shapes by variable name.
    inputs: dict[str, Shape] = field(default_factory=dict)
    weights: dict[str, Shape] = field(default_factory=dict)
    statistics: dict[str, Shape] = field(default_factory=dict)
    # Runs of nodes that other engines have one operator for.
    summaries: dict[range, Node] = field(default_factory=dict)

    def variable(self, role: dict[str, Shape], name: str, shape: Shape, width: int = 0) -> Value:
        role[name] = shape
        self.nodes.append(Node("null", name))
        return Value(len(self.nodes) - 1, width)

    def apply(self, op: str, *inputs: Value, width: int = 0, **attributes: Attribute) -> Value:
        """Adds an operator, whose result is as wide as its first input unless `width` is given."""
        self.nodes.append(Node(op, f"{op.lower().strip('_')}{len(self.nodes)}", inputs, attributes))
        return Value(len(self.nodes) - 1, width or inputs[0].width)

    def weight(self, kind: str, *shape: int) -> Value:
        return self.variable(self.weights, f"v{len(self.nodes)}_{kind}", shape)

    def dense(self, x: Value, width: int) -> Value:
        weights = self.weight("weight", width, x.width), self.weight("bias", width)
        return self.apply("FullyConnected", x, *weights, width=width, num_hidden=width, flatten=False)

    def convolution(
        self, x: Value, width: int, kernel: int, stride: int = 1, groups: int = 1, same: bool = True, bias: bool = False
    ) -> Value:
        weights = [self.weight("weight", width, x.width // groups, kernel, kernel)]
        if bias:
            weights.append(self.weight("bias", width))
        pad = kernel // 2 if same else 0
        window = {"kernel": (kernel, kernel), "stride": (stride, stride), "pad": (pad, pad)}
        return self.apply(
            "Convolution", x, *weights, width=width, num_filter=width, num_group=groups, no_bias=not bias, **window
        )

    def batch_norm(self, x: Value) -> Value:
        weights = [self.weight(kind, x.width) for kind in ("gamma", "beta")]
        for kind in ("moving_mean", "moving_var"):
            weights.append(self.variable(self.statistics, f"v{len(self.nodes)}_{kind}", (x.width,)))
        return self.apply("BatchNorm", x, *weights, eps=1e-5, momentum=0.9, fix_gamma=False)

    def layer_norm(self, x: Value) -> Value:
        return self.apply("LayerNorm", x, self.weight("gamma", x.width), self.weight("beta", x.width), eps=1e-5)

    def pool(self, x: Value, kind: str, kernel: int, stride: int, pad: int = 0) -> Value:
        return self.apply(
            "Pooling", x, pool_type=kind, kernel=(kernel, kernel), stride=(stride, stride), pad=(pad, pad)
        )

    def summarised(self) -> dict[int, Node]:
        """The nodes by index, with each summary in the place of the last node of its run, and without the rest."""
        hidden = {index for run in self.summaries for index in run[:-1]}
        nodes = dict(enumerate(self.nodes)) | {run[-1]: node for run, node in self.summaries.items()}
        return {index: node for index, node in nodes.items() if index not in hidden}

    def save(self, path: Path) -> None:
        nodes = [
            {
                "op": node.op,
                "name": node.name,
                "attrs": {key: str(value) for key, value in node.attributes.items()},
                "inputs": [[value.node, value.output, 0] for value in node.inputs],
            }
            for node in self.nodes
        ]
        document = {
            "nodes": nodes,
            "arg_nodes": [index for index, node in enumerate(self.nodes) if node.op == "null"],
            "heads": [[len(nodes) - 1, 0, 0]],
            "attrs": {"mxnet_version": ["int", 10901]},
        }
        path.write_text(json.dumps(document))
