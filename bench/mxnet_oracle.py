"""Runs each model of a folder in symgraph and in MXNet 1.9.1, and compares the results.

A model is a subfolder with a `*symbol.json`, and perhaps a `*.params` and an `inputs.npz`. Other inputs' shapes
come from --shape, or from the folder's manifest.json: a list of {"name": SUBFOLDER, "inputs": {VARIABLE: SHAPE}}.
Whatever has no value gets a random one, the same in both engines. Errors are relative L2 errors, of the worst tensor.
A `known-difference.txt` in the subfolder says why the engines are expected to disagree.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mxnet_engines import Array, Arrays, Job, RefusedError, SymgraphProgram, run_mxnet, start_mxnet
from mxnet_model import SavedGraph, gather_values

LIMITS = {"float32": 1e-4, "float64": 1e-5}  # MXNet keeps attributes such as eps in float32, whatever the dtype.
# In MXNet these take no float64, and they round too little to spoil the comparison.
FLOAT32_ONLY = ("Crop", "SoftmaxActivation", "_contrib_MultiBox")
# Inputs whose gradient MXNet refuses, or leaves unwritten.
WITHOUT_GRADIENT = (("Embedding", 0), ("softmax_cross_entropy", 1), ("_contrib_MultiBoxTarget", 1), ("CTCLoss", 1))


@dataclass(frozen=True)
class Check:
    title: str
    error: float
    worst_tensor: str
    dtype: str

    def passes(self) -> bool:
        return self.error <= LIMITS[self.dtype]

    def __str__(self) -> str:
        return f"{self.title} {self.error:.1e}" + ("" if self.passes() else f" at {self.worst_tensor}")


def worst_error(got: Arrays, want: Arrays, least_share: float = 1e-6) -> tuple[float, str]:
    """A tensor that is zero but for rounding, as the gradient of a bias before BatchNorm is, is measured against a
    share of the largest one."""
    sizes = {
        name: float(np.linalg.norm(np.nan_to_num(value.astype(float), posinf=0, neginf=0)))
        for name, value in want.items()
    }
    errors = [(0.0, "")]
    for name, expected in want.items():
        if got[name].shape != expected.shape:
            return np.inf, f"{name}, of shape {got[name].shape} rather than {expected.shape}"
        found = got[name].astype(float)
        same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        size = max(sizes[name], least_share * max(sizes.values()), 1e-30)
        error = np.linalg.norm(found[~same] - expected[~same]) / size
        errors.append((float(np.nan_to_num(error, nan=np.inf)), name))
    return max(errors)


def without_dropped_rows(results: Arrays, saved: SavedGraph) -> Arrays:
    """Of a row that MultiBoxDetection marks as dropped, only the mark means anything."""
    detections = [name for name in saved.outputs_after("_contrib_MultiBoxDetection") if results[name].shape[-1] == 6]
    return results | {name: np.where(results[name][..., :1] == -1, -1, results[name]) for name in detections}


def training_job(saved: SavedGraph, values: Arrays, outputs: Arrays, dtype: str) -> Job:
    """Rewrites the saved graph for that dtype."""
    left_out = {name for op, port in WITHOUT_GRADIENT for name in saved.feeding(op, port)}
    for node in saved.nodes:
        attributes = node.setdefault("attrs", {})
        attributes.pop("__dtype__", None)
        has_dtype = node["op"] in ("_zeros", "_ones", "_arange", "Embedding", "Cast")
        if has_dtype and attributes.get("dtype", "float32") == "float32":
            attributes["dtype"] = dtype
        for key in attributes.keys() & {"eps", "slope", "scalar"}:  # As MXNet rounds them, or a ReLU could switch.
            attributes[key] = repr(float(np.float32(attributes[key])))
        if node["op"] == "Dropout":  # The engines draw different masks.
            attributes["p"] = "0"
        if node["op"] == "LeakyReLU" and attributes.get("act_type") == "prelu":
            # MXNet's gradient of the slopes is wrong: see docs/mxnet.md.
            left_out.add(saved.nodes[node["inputs"][1][0]]["name"])
    if dtype == "float64":
        saved.compute_in_float32(FLOAT32_ONLY)
    saved.path.write_text(json.dumps(saved.json))

    def widened(value: Array) -> Array:
        return value.astype(dtype) if value.dtype == np.float32 else value

    random = np.random.default_rng(2)
    ordered = [widened(outputs[f"output{i}"]) for i in range(len(outputs))]
    heads = [np.asarray(random.normal(size=output.shape)).astype(output.dtype) for output in ordered]
    learned = frozenset(name for name, value in values.items() if value.dtype.kind == "f") - left_out
    return Job(saved.path, {name: widened(value) for name, value in values.items()}, heads, learned)


def compare(symgraph: SymgraphProgram, job: Job, saved: SavedGraph, options: argparse.Namespace) -> tuple[str, str]:
    """A verdict, and the errors behind it."""
    gradients, seconds = options.gradients, options.timeout

    def check(title: str, got: Arrays, want: Arrays, dtype: str = "float32") -> Check:
        return Check(title, *worst_error(without_dropped_rows(got, saved), without_dropped_rows(want, saved)), dtype)

    ours = symgraph.run(job)
    checks = [check("saved", ours, run_mxnet(Job(saved.path, job.values), seconds))]
    if job.graph.read_bytes() != saved.path.read_bytes():
        with contextlib.suppress(RefusedError):  # MXNet has forgotten some of its own early operator names.
            checks.insert(0, check("outputs", ours, run_mxnet(job, seconds)))
    verdict, note = "agrees", ""
    if gradients:
        training = training_job(saved, job.values, ours, gradients)
        try:
            expected = run_mxnet(training, seconds)
        except RefusedError as error:
            verdict, note = "outputs agree", f"; no gradients in MXNet: {error}"
        else:
            checks.append(check("gradients", symgraph.run(training), expected, gradients))
    return verdict if all(map(Check.passes, checks)) else "DIFFERS", ", ".join(map(str, checks)) + note


def judge(
    symgraph: SymgraphProgram,
    graph: Path,
    shapes: dict[str, list[int]],
    options: argparse.Namespace,
    mxnet_operators: set[str],
) -> tuple[str, str]:
    symgraph("convert", graph, symgraph.work / "saved.json")
    saved = SavedGraph(symgraph.work / "saved.json")
    for node in saved.nodes:
        if node["op"] != "null" and node["op"] not in mxnet_operators:
            return "ours alone", node["op"]
        if any("?" in value for key, value in node.get("attrs", {}).items() if not key.startswith("__")):
            return "ours alone", f"a fed attribute of {node['op']}"
    values = gather_values(symgraph, graph.parent, saved, shapes)
    try:
        return compare(symgraph, Job(graph, values), saved, options)
    except RefusedError as error:
        floats = {name: value.astype("float32") for name, value in values.items() if value.dtype.kind in "iu"}
        if error.engine == "MXNet" and floats:  # It wants most labels and lengths in the data's dtype.
            with contextlib.suppress(RefusedError):
                return compare(symgraph, Job(graph, values | floats), saved, options)
        raise


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run mxnet-oracle", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="default: all")
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1,3,224,224")
    parser.add_argument("--gradients", choices=LIMITS, help="also compare a training pass, in this dtype")
    parser.add_argument("--timeout", type=float, default=900, metavar="SECONDS", help="for one pass in MXNet")
    arguments = parser.parse_intermixed_args()
    mxnet_operators = start_mxnet()

    manifest = arguments.folder / "manifest.json"
    listed = {entry["name"]: entry["inputs"] for entry in json.loads(manifest.read_text())} if manifest.exists() else {}
    shapes = {name: list(map(int, text.split(","))) for name, _, text in (s.rpartition("=") for s in arguments.shape)}
    verdicts: Counter[str] = Counter()
    for graph in sorted(arguments.folder.glob("*/*symbol.json")):
        name = graph.parent.name
        if arguments.models and name not in arguments.models:
            continue
        with tempfile.TemporaryDirectory() as work:
            symgraph = SymgraphProgram(arguments.program, Path(work))
            inputs = listed.get(name, {}) | shapes
            try:
                verdict, details = judge(symgraph, graph, inputs, arguments, mxnet_operators)
            except RefusedError as error:
                verdict, details = f"not in {error.engine}", str(error)
        if verdict == "DIFFERS" and (reason := graph.parent / "known-difference.txt").exists():
            verdict, details = "known difference", f"{details}: {reason.read_text().strip()}"
        verdicts[verdict] += 1
        print(f"{name:<33} {verdict:<17}{details}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return 0 if verdicts["agrees"] and not verdicts["DIFFERS"] else 1


if __name__ == "__main__":
    sys.exit(main())
