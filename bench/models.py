"""Times the inference of each float model of a folder, in symgraph and in MXNet 1.9.1.

The folder is as `./run mxnet-oracle` describes. Weights that a model lacks are random, and the same in both engines.
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from mxnet_engines import RefusedError, SymgraphProgram
from mxnet_model import SavedGraph, gather_values
from race import EngineError, Result, Symgraph, mxnet_peer, race
from report import Table, figure, make_parser, processor, save
from worker import Job

Shapes = dict[str, list[int]]


def prepare(job: Job, program: str, graph: Path, shapes: Shapes) -> None:
    """Fills the job's folder. Both engines read the graph as we save it, for MXNet has forgotten its early names."""
    symgraph = SymgraphProgram(program, Path(job.folder))
    try:
        symgraph("convert", graph, job.path("graph.json"))
        saved = SavedGraph(job.path("graph.json"))
        if any("quantize" in node["op"] for node in saved.nodes):
            raise EngineError("not a float model")
        values = gather_values(symgraph, graph.parent, saved, shapes)
    except RefusedError as error:
        raise EngineError(f"{error.engine}: {error}") from error
    inputs = shapes.keys() & values
    if not inputs:
        raise EngineError("no input has a shape in manifest.json or --shape")
    job.save("inputs", {name: values.pop(name) for name in inputs})
    job.save("weights", values)


def measure(graph: Path, shapes: Shapes, arguments: argparse.Namespace) -> tuple[Result, Result]:
    ours, theirs = Symgraph(arguments.program), mxnet_peer()
    with tempfile.TemporaryDirectory() as folder, ours.result.attempt():
        job = Job(folder, arguments.threads)
        prepare(job, arguments.program, graph, shapes)
        race(job, [ours], [theirs], arguments.rounds, arguments.seconds)
    return ours.result, theirs.result


def parse_shape(text: str) -> tuple[str, list[int]]:
    name, _, extents = text.rpartition("=")
    return name, [int(extent) for extent in extents.split(",")]


def main() -> int:
    parser = make_parser(__doc__, rounds=2, seconds=0.1)
    parser.add_argument("--models", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("names", nargs="*", metavar="MODEL", help="default: all")
    parser.add_argument("--shape", type=parse_shape, action="append", default=[], metavar="NAME=1,3,224,224")
    arguments = parser.parse_intermixed_args()
    graphs = {graph.parent.name: graph for graph in sorted(arguments.models.glob("*/*symbol.json"))}
    if unknown := set(arguments.names) - graphs.keys() if graphs else {"*"}:
        parser.error(f"there is no {arguments.models / min(unknown)}/*symbol.json")
    manifest = arguments.models / "manifest.json"
    listed = {entry["name"]: entry["inputs"] for entry in json.loads(manifest.read_text())} if manifest.exists() else {}

    title = f"{processor()}, {arguments.threads} threads. Times are in ms; each is the median of the rounds."
    print(title)
    table = Table({"Model": "<30", "symgraph": ">8", "MXNet": ">8", "Speed-up": ">8", "Differs by": ">10", "Note": ""})
    rows, speed_ups, differing = {}, {}, []
    for name in arguments.names or graphs:
        ours, theirs = measure(graphs[name], listed.get(name, {}) | dict(arguments.shape), arguments)
        rows[name] = [asdict(ours), asdict(theirs)]
        if ours.failure:
            table.add(name, "", "", "", "", f"left out: {ours.failure}")
        elif theirs.failure:
            table.add(name, figure(ours.ms), "", "", "", f"MXNet {theirs.problem}")
        else:
            speed_ups[name] = theirs.ms / ours.ms
            cells = figure(ours.ms), figure(theirs.ms), f"{speed_ups[name]:.2f}x", theirs.difference_text
            table.add(name, *cells, theirs.problem)
            if theirs.problem:
                differing.append(name)

    slower = [
        f"{name} ({speed_ups[name]:.2f}x)"
        for name in sorted(speed_ups, key=speed_ups.__getitem__)
        if speed_ups[name] < 1
    ]
    verdict = f"{len(speed_ups)} of {len(rows)} models ran in both engines."
    if speed_ups:
        verdict += f" The geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups.values()):.2f}x."
        verdict += f"\nSlower than MXNet: {', '.join(slower) or 'none'}."
    if differing:
        verdict += f"\nThe outputs differ in {', '.join(differing)}; `./run mxnet-oracle` uses MXNet's plain kernels."
    print("\n" + verdict)
    save(arguments, [title, table, verdict], models=rows)
    return 0 if speed_ups else 1


if __name__ == "__main__":
    sys.exit(main())
