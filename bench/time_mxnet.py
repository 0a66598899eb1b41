"""MXNet as a peer: an executor with static memory, which in inference MXNet rewrites for oneDNN."""

import json
import os
from typing import Any

import mxnet as mx
from worker import LEARNING_RATE, MOMENTUM, Job, Step, serve


def load(job: Job) -> tuple[Any, dict[str, Any]]:
    """The symbol, and an array for each of its variables."""
    text = job.path("graph.json").read_text(encoding="utf-8-sig")
    mx.set_np_shape(bool(json.loads(text).get("attrs", {}).get("is_np_shape", ["int", 0])[1]))
    symbol = mx.sym.load_json(text)
    files = job.load("weights"), job.load("inputs")
    arrays = {name: mx.nd.array(value, dtype=value.dtype) for file in files for name, value in file.items()}
    # Inference reads no label, but MXNet insists on the shape that it would infer.
    if labels := {name for name in files[0] if name.endswith("_label")}:
        inferred = symbol.infer_shape_partial(**{name: arrays[name].shape for name in arrays.keys() - labels})[0]
        shapes = dict(zip(symbol.list_arguments(), inferred, strict=True))
        arrays |= {name: mx.nd.zeros(shapes[name]) for name in labels if shapes[name] and min(shapes[name]) > 0}
    return symbol, arrays


def bind(job: Job, _variant: str) -> Step:
    symbol, arrays = load(job)
    learned = set(symbol.list_arguments()) - set(job.load("inputs")) if job.training else set()
    gradients, velocities = ({name: mx.nd.zeros_like(arrays[name]) for name in learned} for _ in range(2))
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE" if job.training else "MKLDNN"
    executor = symbol.bind(mx.cpu(), arrays, gradients or None, "write" if learned else "null", aux_states=arrays)

    def infer() -> list[Any]:
        return [output.asnumpy() for output in executor.forward()]

    def train() -> list[Any]:
        outputs: list[Any] = executor.forward(is_train=True)
        executor.backward()
        for name, gradient in gradients.items():
            weight = arrays[name]
            mx.nd.sgd_mom_update(weight, gradient, velocities[name], out=weight, lr=LEARNING_RATE, momentum=MOMENTUM)
        mx.nd.waitall()
        return outputs

    return train if job.training else infer


if __name__ == "__main__":
    serve(mx.__version__, bind, mx.nd.NDArray.asnumpy if Job.given().training else lambda array: array)
