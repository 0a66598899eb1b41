"""Trains LeNet on Fashion-MNIST with `symgraph train`, on the CPU and on the GPU, and compares the weights.

Distances are relative to how far training moved the weights. Training amplifies rounding, so the yardstick is a second
run on the CPU with other kernels. Rounding also flips a ReLU or a maximum now and then, so LeNet is trained a second
time with tanh and average pooling, where the weights must agree far more closely.
"""

import argparse
import gzip
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from networks import lenet
from race import EngineError, run_json
from random_values import Array, random_values

BATCH = 64
RUNS = {"CPU": [], "CPU, other kernels": ["--no-optimize"], "GPU": ["--device=gpu"]}
# What is allowed even if the CPU's two runs happen to agree better: a few flips, or else rounding alone.
ALLOWED = {"ReLU": 1e-2, "tanh": 2e-5}


def read_samples(folder: Path, part: str, count: int) -> dict[str, Array]:
    def read(name: str, header: int, size: int) -> Array:
        with gzip.open(folder / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(header + count * size), np.uint8, offset=header).astype(np.float32)

    return {"data": read("images-idx3", 16, 28 * 28).reshape(-1, 1, 28, 28) / 255, "label": read("labels-idx1", 8, 1)}


def read_weights(path: Path) -> Array:
    with np.load(path) as arrays:
        return np.concatenate([arrays[name].ravel() for name in sorted(arrays)]).astype(np.float64)


def train(arguments: argparse.Namespace, folder: Path, title: str) -> Array:
    files = {"data": "train.npz", "val": "t10k.npz", "params": "start.npz", "out": "trained.npz"}
    command = [arguments.program, "train", str(folder / "lenet.json"), *RUNS[title], "--json"]
    command += [f"--{option}={folder / name}" for option, name in files.items()]
    command += [f"--epochs={arguments.epochs}", f"--batch-size={BATCH}"]
    command += ["--optimizer=sgd", "--lr=0.01", "--momentum=0.9"]
    last = run_json(command)["epochs"][-1]
    print(f"  {title:<20} loss {last['loss']:.6f}, accuracy {last['val_accuracy']:.2%}, epoch {last['seconds']:.2f} s")
    return read_weights(folder / "trained.npz")


def agrees(arguments: argparse.Namespace, folder: Path, activation: str) -> bool:
    print(f"LeNet with {activation}")
    graph = lenet(BATCH, smooth=activation == "tanh")
    graph.save(folder / "lenet.json")
    values = random_values(graph, "float32")
    np.savez(folder / "start.npz", allow_pickle=False, **{name: values[name] for name in graph.weights})
    cpu, other, gpu = (train(arguments, folder, title) for title in RUNS)
    moved = np.linalg.norm(cpu - read_weights(folder / "start.npz"))
    rounding, distance = (float(np.linalg.norm(weights - cpu) / moved) for weights in (other, gpu))
    print(f"  The GPU's weights are {distance:.1e} from the CPU's, and those of the other CPU kernels {rounding:.1e}.")
    return distance <= max(3 * rounding, ALLOWED[activation])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help="the symgraph command")
    installed = os.environ.get("FASHION_MNIST_DIR", "/usr/share/datasets/fashion-mnist")
    parser.add_argument("--data", type=Path, default=installed, help="the folder of the four .gz files")
    parser.add_argument("--samples", type=int, default=60000, help="how many to train on; a sixth as many validate")
    parser.add_argument("--epochs", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, count in {"train": arguments.samples, "t10k": arguments.samples // 6}.items():
            np.savez(folder / part, allow_pickle=False, **read_samples(arguments.data, part, count))
        verdicts = [agrees(arguments, folder, activation) for activation in ALLOWED]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (EngineError, OSError) as error:
        sys.exit(str(error))
