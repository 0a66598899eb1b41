"""Runs a graph file on given arrays, in symgraph and in MXNet 1.9.1."""

import json
import multiprocessing
import os
import subprocess
import sys
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


class RefusedError(Exception):
    """One of the engines cannot run the model."""

    def __init__(self, engine: str, reason: str) -> None:
        super().__init__(" ".join(reason.split())[:160])
        self.engine = engine


@dataclass(frozen=True)
class Job:
    graph: Path
    values: Arrays
    # Given to ask for a training pass, with the gradients of the `learned` variables.
    heads: list[Array] | None = None
    learned: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SymgraphProgram:
    program: str
    work: Path

    def __call__(self, *arguments: object) -> str:
        done = subprocess.run([self.program, *map(str, arguments)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RefusedError("symgraph", done.stderr.rpartition("error: ")[2].rpartition(".json: ")[2])
        return done.stdout

    def run(self, job: Job) -> Arrays:
        inputs, outputs, heads, gradients = (self.work / f"{name}.npz" for name in ("in", "out", "heads", "grads"))
        np.savez(inputs, **job.values)  # type: ignore[arg-type]
        if job.heads is None:
            self("run", job.graph, "--inputs", inputs, "--out", outputs)
            return dict(np.load(outputs))
        np.savez(heads, **{f"output{i}": head for i, head in enumerate(job.heads)})  # type: ignore[arg-type]
        self("run", job.graph, "--inputs", inputs, "--out", outputs, "--head-grads", heads, "--grads", gradients)
        return dict(np.load(outputs)) | dict(np.load(gradients))


def start_mxnet() -> set[str]:
    """Imports it once, for every later fork. Returns the names of its operators."""
    # Its oneDNN path has faults that its plain kernels lack. Its threaded engine does not survive a fork.
    os.environ |= {"MXNET_MKLDNN_ENABLED": "0", "MXNET_ENGINE_TYPE": "NaiveEngine", "MXNET_SUBGRAPH_BACKEND": "NONE"}
    import mxnet as mx

    return set(mx.operator.get_all_registered_operators())


def mxnet_results(job: Job) -> Arrays:
    import mxnet as mx

    text = job.graph.read_text(encoding="utf-8-sig")
    if '"RNN"' in text:  # Its RNN fails outright with oneDNN switched off.
        os.environ["MXNET_MKLDNN_ENABLED"] = "1"
    # Only NumPy's shapes can be empty or scalar.
    mx.set_np_shape(
        bool(json.loads(text).get("attrs", {}).get("is_np_shape", ["int", 0])[1])
        or any(value.size == 0 or value.ndim == 0 for value in job.values.values())
    )
    symbol = mx.sym.load_json(text)
    arrays = {name: mx.nd.array(value, dtype=value.dtype) for name, value in job.values.items()}
    if job.heads is None:  # Inference reads no label, but MXNet insists on the shape that it would infer.
        shapes = {name: value.shape for name, value in job.values.items() if not name.endswith("_label")}
        for name, shape in zip(symbol.list_arguments(), symbol.infer_shape_partial(**shapes)[0], strict=True):
            if name not in shapes and shape and min(shape) > 0 and shape != arrays[name].shape:
                arrays[name] = mx.nd.zeros(shape)
    gradients = {name: mx.nd.zeros_like(arrays[name]) for name in symbol.list_arguments() if name in job.learned}
    executor = symbol.bind(mx.cpu(), arrays, args_grad=gradients or None, aux_states=arrays)
    results = {f"output{i}": output.asnumpy() for i, output in enumerate(executor.forward(job.heads is not None))}
    if job.heads is not None and gradients:
        executor.backward([mx.nd.array(head, dtype=head.dtype) for head in job.heads])
    return results | {name: gradient.asnumpy() for name, gradient in gradients.items()}


def mxnet_process(job: Job, pipe: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    try:
        pipe.send(mxnet_results(job))
    except Exception as error:
        lines = str(error).strip().splitlines()
        message = next((line for line in lines if "MXNetError" in line), lines[-1])
        pipe.send(message.rpartition("MXNetError: ")[2].rpartition("Check failed: ")[2])


def run_mxnet(job: Job, seconds: float) -> Arrays:
    """In a process of its own, since MXNet aborts, hangs or writes out of bounds on some graphs."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=mxnet_process, args=(job, theirs))
    process.start()
    theirs.close()
    try:
        answer: Arrays | str = ours.recv() if ours.poll(seconds) else "no answer"
    except EOFError:
        answer = "it crashed"
    process.kill()
    process.join()
    if isinstance(answer, str):
        raise RefusedError("MXNet", answer)
    return answer
