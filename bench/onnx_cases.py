"""The test cases that ship in the onnx package: a model, its inputs and its outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from mxnet_engines import Array, Arrays

SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
RANDOM = ("test_bernoulli", "test_training_dropout", "test_random")
KNOWN_DIFFERENCES = dict.fromkeys(
    ["test_dft_inverse", "test_dft_inverse_opset19"],
    "the exact value is 0, and the case holds a float32 FFT's rounding",
)


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    inputs: Arrays
    outputs: Arrays


def read_case(folder: Path) -> Case | None:
    """None if a value is not a plain tensor that NumPy can hold, or if the result is random."""
    graph = onnx.load(folder / "model.onnx").graph
    if folder.name.startswith(RANDOM) and "zero_ratio" not in folder.name:
        return None
    if any(value.type.WhichOneof("value") != "tensor_type" for value in (*graph.input, *graph.output)):
        return None

    def arrays(kind: str) -> list[Array]:
        files = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    inputs, outputs = arrays("input"), arrays("output")
    if any(array.dtype.isbuiltin != 1 or array.dtype.kind not in "biuf" for array in inputs + outputs):
        return None
    weights = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in weights]
    return Case(folder.name, folder / "model.onnx", dict(zip(names, inputs, strict=False)), numbered(outputs))


def numbered(outputs: list[Array]) -> Arrays:
    return {f"output{i}": output for i, output in enumerate(outputs)}


def all_cases() -> Iterator[Case]:
    data = Path(onnx.__file__).parent / "backend/test/data"
    for suite in SUITES:
        yield from filter(None, map(read_case, sorted((data / suite).iterdir())))


def difference(got: Arrays, want: Arrays) -> str:
    """Empty if they agree within the tolerances of ONNX's own runner."""
    if got.keys() != want.keys():
        return f"{len(got)} outputs, not {len(want)}"
    for name, expected in want.items():
        found = got[name]
        if (found.shape, found.dtype) != (expected.shape, expected.dtype):
            return f"{name} is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
        if expected.dtype.kind == "f":
            same = np.isclose(found, expected, rtol=1e-3, atol=1e-7, equal_nan=True)
        else:
            same = found == expected
        if not same.all():
            return f"{name} has {found[~same][0]} for {expected[~same][0]}, and {(~same).sum() - 1} more differ"
    return ""
