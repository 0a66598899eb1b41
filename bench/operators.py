"""Times single float32 operators in symgraph and in PyTorch or torchvision, once their results are seen to agree.

The engines take turns, so that a machine's drift falls on both.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from race import EngineError, run_json
from report import processor
from worker import repeat

from graph import Attribute, Graph

Array = NDArray[np.float32]
ROW = "{:<18}{:>14}{:>14}{:>10}{:>12}   {}"
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Case:
    op: str
    attributes: dict[str, Attribute]
    inputs: Callable[[np.random.Generator], list[Array]]
    # Gives the operator's first output.
    peer: Callable[..., torch.Tensor]


def boxes(centres: NDArray[np.float64], sizes: NDArray[np.float64]) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)


def distinct_scores(random: np.random.Generator, count: int) -> Array:
    """Without ties, which the engines may break differently."""
    return (random.permutation(count) / count).astype(np.float32)


def scattered_boxes(random: np.random.Generator) -> list[Array]:
    centres, sizes = random.uniform(0, 1000, (20_000, 2)), random.uniform(16, 200, (20_000, 2))
    return [boxes(centres, sizes), distinct_scores(random, 20_000)]


def clustered_boxes(random: np.random.Generator) -> list[Array]:
    """What a detector gives: 200 guesses at each of 100 objects."""
    centres = random.uniform(0, 1000, (100, 2)).repeat(200, axis=0)
    sizes = random.uniform(16, 200, (100, 2)).repeat(200, axis=0)
    guesses = boxes(random.normal(centres, sizes / 10), sizes * random.lognormal(0, 0.1, sizes.shape))
    return [guesses, distinct_scores(random, 20_000)]


def features_and_regions(random: np.random.Generator) -> list[Array]:
    regions = boxes(random.uniform(0, (1088, 800), (1000, 2)), random.uniform(32, 400, (1000, 2)))
    return [*normal(1, 256, 50, 68)(random), np.pad(regions, ((0, 0), (1, 0)))]


def normal(*shape: int) -> Callable[[np.random.Generator], list[Array]]:
    return lambda random: [random.standard_normal(shape, np.float32)]


def nms(inputs: Callable[[np.random.Generator], list[Array]]) -> Case:
    attributes: dict[str, Attribute] = {"max_output_size": 20_000, "iou_threshold": 0.5}
    return Case("non_max_suppression", attributes, inputs, lambda x, scores: torchvision.ops.nms(x, scores, 0.5))


def roi_align() -> Case:
    return Case(
        "_contrib_ROIAlign",
        {"pooled_size": (7, 7), "spatial_scale": 1 / 16, "sample_ratio": 2, "aligned": True},
        features_and_regions,
        lambda x, regions: torchvision.ops.roi_align(x, regions, 7, 1 / 16, 2, aligned=True),
    )


def resize(shape: tuple[int, ...], side: int) -> Case:
    def peer(images: torch.Tensor) -> torch.Tensor:
        # The permutations are views: PyTorch works on the same channels-last memory.
        return torch.nn.functional.interpolate(images.permute(0, 3, 1, 2), side, mode="bilinear").permute(0, 2, 3, 1)

    return Case("resize_bilinear", {"size": (side, side), "half_pixel_centers": True}, normal(*shape), peer)


def top_k(shape: tuple[int, ...], k: int) -> Case:
    return Case("top_k", {"k": k}, normal(*shape), lambda x: torch.topk(x, k).values)


CASES = {
    "nms-scattered": nms(scattered_boxes),
    "nms-clustered": nms(clustered_boxes),
    "roi-align": roi_align(),
    "resize-images": resize((8, 480, 640, 3), 224),
    "resize-features": resize((1, 64, 64, 256), 128),
    "top-k-rows": top_k((256, 32_000), 50),
    "top-k-long": top_k((1_000_000,), 1000),
}


def peer_ms(case: Case, tensors: list[torch.Tensor], seconds: float) -> float:
    """Times the peer the way `symgraph bench` times symgraph."""

    def step() -> None:
        case.peer(*tensors)

    with torch.inference_mode():
        repeat(step, seconds, 1)
        return statistics.median(repeat(step, seconds, 5))


def compare(name: str, arguments: argparse.Namespace, folder: Path) -> str:
    """One row of the table."""
    case, graph = CASES[name], Graph()
    arrays = case.inputs(np.random.default_rng(0))
    tensors = [torch.from_numpy(array) for array in arrays]
    variables = [graph.variable(graph.inputs, f"arr_{i}", array.shape) for i, array in enumerate(arrays)]
    graph.apply(case.op, *variables, width=1, **case.attributes)
    graph_file, inputs_file, outputs_file = (str(folder / file) for file in ("graph.json", "in.npz", "out.npz"))
    graph.save(Path(graph_file))
    np.savez(inputs_file, *arrays)

    subprocess.run([arguments.program, "run", graph_file, "--inputs", inputs_file, "--out", outputs_file], check=True)
    found, expected = np.load(outputs_file)["output0"], case.peer(*tensors).numpy()
    difference = np.abs(found - expected).max() if found.shape == expected.shape else np.inf
    if not difference <= TOLERANCE:
        sys.exit(f"error: the results of {name}, of shapes {found.shape} and {expected.shape}, differ by {difference}")

    shared = [f"--threads={arguments.threads}", f"--seconds={arguments.seconds}"]
    # The inputs go in as weights, so nothing may be computed from them ahead of time.
    ours = [arguments.program, "bench", graph_file, "--params", inputs_file, "--no-pass=precompute", "--json", *shared]
    rounds = [(run_json(ours)["median_ms"], peer_ms(case, tensors, arguments.seconds)) for _ in range(arguments.rounds)]
    our_ms, their_ms = (statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = " ".join(f"{their / our:.2f}" for our, their in rounds)
    return ROW.format(
        name, f"{our_ms:.3f}", f"{their_ms:.3f}", f"{their_ms / our_ms:.2f}x", f"{difference:.0e}", ratios
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench --operators", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {', '.join(CASES)}")
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--operators", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine takes; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.5, help="to warm up, then to time; default: %(default)s")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not set(arguments.cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")

    torch.set_num_threads(arguments.threads)
    versions = f"PyTorch {torch.__version__}, torchvision {torchvision.__version__}"
    print(f"{processor()}, {arguments.threads} threads, {versions}; medians of the rounds\n")
    print(ROW.format("Case", "symgraph, ms", "PyTorch, ms", "Speed-up", "Difference", "By round"), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.cases or CASES:
            print(compare(name, arguments, Path(folder)), flush=True)


if __name__ == "__main__":
    try:
        main()
    except EngineError as error:
        sys.exit(str(error))
