"""Times a fully convolutional model as a server meets it, in symgraph and in MXNet 1.9.1.

Every image has a size of its own, so each time includes planning; each round is a new process. MXNet either reshapes
its executor or binds another, with or without its fusions. Then two one-thread executors that share the model are
timed against one.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from mxnet_model import random_value
from race import MXNET_ENGINE, EngineError, Result, difference, fastest, peer_environment, run, run_json, script_command
from report import Table, count, figure, make_parser, processor, save
from worker import Job

Size = tuple[int, int]

METHODS = ["reshape", "bind", "reshape unfused", "bind unfused"]


@dataclass
class Passes(Result):
    """A turn is a pass over all the images."""

    # By turn and image.
    images_ms: list[list[float]] = field(default_factory=list)

    def add(self, times_ms: list[float]) -> None:
        self.images_ms.append(times_ms)
        self.turns_ms.append(sum(times_ms))

    def percentile(self, rank: int) -> float:
        return float(np.median(np.percentile(self.images_ms, rank, axis=1)))


def image_sizes(number: int, smallest: int, largest: int) -> list[Size]:
    """All different. Their scales are spread as those of image pyramids are, and their aspects from 3:4 to 4:3."""
    random = np.random.default_rng(1)
    sizes: dict[Size, None] = {}
    for _ in range(100 * number):
        side, aspect = smallest * (largest / smallest) ** random.random(), (4 / 3) ** random.uniform(-1, 1)
        height, width = round(side), round(side * aspect)
        if smallest <= width <= largest:
            sizes[height, width] = None
    return list(itertools.islice(sizes, number))


def prepare(job: Job, arguments: argparse.Namespace, example: Size, sizes: list[Size]) -> None:
    program, graph, weights = arguments.program, job.path("graph.json"), job.path("weights.npz")
    run([program, "convert", arguments.serving, graph])
    values = {}
    if arguments.params:
        run([program, "convert", arguments.params, weights, "--graph", graph])
        values = dict(job.load("weights"))
    shape = (1, arguments.channels, *example)
    found = run_json([program, "infer", graph, f"--shape={arguments.input}={','.join(map(str, shape))}", "--json"])
    random = np.random.default_rng(1)
    for name, variable in (found["arguments"] | found["auxiliary"]).items():
        if name != arguments.input and name not in values:
            values[name] = random_value(name, variable["shape"], False, random).astype("float32")
    job.save("weights", values)
    job.save("inputs", {arguments.input: random.random(shape, np.float32)})
    job.save("images", {f"{i:06}": random.random((*shape[:2], *size), np.float32) for i, size in enumerate(sizes)})


def time_sizes(job: Job, program: Path, rounds: int) -> list[Passes]:
    ours, peers = Passes("symgraph"), [Passes("MXNet", method) for method in METHODS]
    environment = peer_environment(job.threads) | MXNET_ENGINE
    for _ in range(rounds):
        ours.add(run_json([program, "sizes", job.folder, job.threads])["times_ms"])
        for peer in peers:
            with peer.attempt():
                command = script_command("", "serve_mxnet.py", job, peer.variant)
                peer.add(run_json(command, environment)["times_ms"])
                peer.difference = difference(job.load("peer-outputs"), job.load("outputs"))
    return [ours, *peers]


def main() -> int:
    parser = make_parser(__doc__, rounds=3, seconds=1)
    parser.add_argument("--serving", type=Path, required=True, metavar="GRAPH")
    parser.add_argument("params", type=Path, nargs="?", metavar="PARAMS", help="default: random weights")
    parser.add_argument("--input", default="data", help="the image's variable, NCHW; default: %(default)s")
    parser.add_argument("--channels", type=count, default=3, help="default: %(default)s")
    parser.add_argument("--images", type=count, default=200, help="default: %(default)s")
    parser.add_argument(
        "--sides", type=count, nargs=2, default=(16, 400), metavar=("MIN", "MAX"), help="default: 16 400"
    )
    arguments = parser.parse_intermixed_args()
    sizes = image_sizes(arguments.images + 1, *arguments.sides)
    if len(sizes) <= arguments.images:
        parser.error(f"--sides leaves no room for {arguments.images} different sizes")
    # The engines bind and run an image of the middle size before they are timed.
    example = sorted(sizes)[len(sizes) // 2]
    sizes.remove(example)

    program = Path(arguments.program).with_name("symgraph-serving")
    with tempfile.TemporaryDirectory() as folder:
        job = Job(folder, arguments.threads)
        prepare(job, arguments, example, sizes)
        results = time_sizes(job, program, arguments.rounds)
        shared = [run_json([program, "share", folder, arguments.seconds]) for _ in range(arguments.rounds)]

    title = f"{processor()}, {arguments.threads} threads. {arguments.images} images with sides from "
    title += "{} to {}. Times are in ms; each is the median of the rounds.".format(*arguments.sides)
    print(title)
    table = Table(
        {"Engine": "<22", "Total": ">7", "Median": ">7", "99th percentile": ">15", "Differs by": ">10", "Note": ""}
    )
    for result in results:
        times = [result.ms, result.percentile(50), result.percentile(99)] if result.turns_ms else [None] * 3
        table.add(result.name, *map(figure, times), result.difference_text, result.problem)
    best = fastest(results[1:])
    one, two = (statistics.median(rates[key] for rates in shared) for key in ("one", "two"))
    notes = [f"In total, symgraph is {best.ms / results[0].ms:.2f}x as fast as {best.name}."] if best else []
    notes.append(f"A one-thread executor serves {figure(one)} images of {example[0]} x {example[1]} a second.")
    notes.append(f"Two that share the model serve {figure(two)}, which is {two / one:.2f}x as many.")
    print("", *notes, sep="\n")
    save(arguments, [title, table, "\n".join(notes)], sizes=sizes, engines=list(map(asdict, results)), sharing=shared)
    return 0 if best else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except EngineError as error:
        sys.exit(str(error))
