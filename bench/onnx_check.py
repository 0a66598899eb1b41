"""Checks the import and export of ONNX. By default it runs the test cases of the onnx package."""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from mxnet_engines import Arrays, RefusedError, SymgraphProgram
from mxnet_model import SavedGraph, gather_values
from mxnet_oracle import worst_error
from onnx_cases import KNOWN_DIFFERENCES, Case, all_cases, difference, numbered

# A verdict, and what lies behind it.
Result = tuple[str, str]
Check = Callable[[SymgraphProgram], Result]
LIMIT = 1e-4


class CrashError(Exception):
    pass


def run(symgraph: SymgraphProgram, model: Path, inputs: Arrays, *options: object) -> Arrays:
    np.savez(symgraph.work / "in.npz", **inputs)  # type: ignore[arg-type]
    files = ["--inputs", symgraph.work / "in.npz", "--out", symgraph.work / "out.npz"]
    command = [symgraph.program, "run", model, "--threads", 1, *files, *options]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise CrashError(f"exit status {done.returncode}")
    if done.returncode:
        raise RefusedError("symgraph", " ".join(done.stderr.rpartition(".onnx: ")[2].split()))
    return dict(np.load(symgraph.work / "out.npz"))


def run_in_runtime(model: Path, inputs: Arrays) -> Arrays:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(model, options)
        return numbered(session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()}))
    except Exception as error:  # Its errors have no common base.
        raise RefusedError("ONNX Runtime", str(error)) from None


def judged(got: Arrays, want: Arrays, least_share: float = 0) -> Result:
    error, tensor = worst_error(got, want, least_share)
    return "agrees" if error <= LIMIT else "DIFFERS", f"{error:.1e} at {tensor}, of {len(want)}"


def check_case(case: Case, symgraph: SymgraphProgram) -> Result:
    problem = difference(run(symgraph, case.model, case.inputs), case.outputs)
    if problem and case.name in KNOWN_DIFFERENCES:
        return "known difference", f"{problem}: {KNOWN_DIFFERENCES[case.name]}"
    return "DIFFERS" if problem else "agrees", problem


def check_architecture(folder: Path, symgraph: SymgraphProgram) -> Result:
    inputs, want = (dict(np.load(folder / f"{name}.npz")) for name in ("inputs", "outputs"))
    got = run(symgraph, folder / "model.onnx", inputs)
    gradients = symgraph.work / "gradients.npz"
    run(symgraph, folder / "model.onnx", inputs, "--head-grads", folder / "heads.npz", "--grads", gradients)
    # The gradient of attention's key bias is zero, so both engines give float32's rounding of the others for it.
    least_share = float(np.finfo(np.float32).eps) / LIMIT
    return judged(got | dict(np.load(gradients)), want | dict(np.load(folder / "gradients.npz")), least_share)


def check_model(model: Path, inputs: Path, symgraph: SymgraphProgram) -> Result:
    arrays = dict(np.load(inputs))
    return judged(run(symgraph, model, arrays), run_in_runtime(model, arrays))


def check_export(graph: Path, shapes: dict[str, list[int]], open_axes: list[int], symgraph: SymgraphProgram) -> Result:
    symgraph("convert", graph, symgraph.work / "saved.json")
    values = gather_values(symgraph, graph.parent, SavedGraph(symgraph.work / "saved.json"), shapes)
    inputs = {name: values[name] for name in shapes or list(values)[:1]}
    weights, exported = symgraph.work / "weights.npz", symgraph.work / "exported.onnx"
    np.savez(weights, **{name: value for name, value in values.items() if name not in inputs})  # type: ignore[arg-type]
    options = []
    for name, value in inputs.items():
        extents = ["?" if axis in open_axes else str(extent) for axis, extent in enumerate(value.shape)]
        options += [f"--shape={name}={','.join(extents)}", f"--type={name}={value.dtype}"]
    want = run(symgraph, graph, values)
    symgraph("convert", graph, exported, *(["--params", weights] if len(values) > len(inputs) else []), *options)
    try:
        onnx.checker.check_model(exported, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return "DIFFERS", f"the checker says: {error}"
    written = onnx.load(exported).graph
    # Losses give way to their predictions, so outputs are paired by name.
    report = json.loads(symgraph("infer", graph, "--partial", "--json"))
    by_name = dict(zip([each["name"] for each in report["outputs"]], want.values(), strict=False))
    want = {f"output{i}": by_name[each.name] for i, each in enumerate(written.output) if each.name in by_name}
    if not want:
        return "has only losses", ""
    verdict, size = judged(run(symgraph, exported, {each.name: inputs[each.name] for each in written.input}), want)
    return judged(run_in_runtime(exported, inputs), want) if verdict == "agrees" else (verdict, f"read back: {size}")


def chosen_checks(arguments: argparse.Namespace) -> Iterator[tuple[str, Check]]:
    if arguments.model:
        yield arguments.model[0].name, functools.partial(check_model, *arguments.model)
    elif arguments.architectures:
        for folder in sorted(arguments.architectures.iterdir()):
            yield folder.name, functools.partial(check_architecture, folder)
    elif arguments.export:
        manifest = arguments.export / "manifest.json"
        shapes = (
            {each["name"]: each["inputs"] for each in json.loads(manifest.read_text())} if manifest.exists() else {}
        )
        for graph in sorted(arguments.export.glob("*/*symbol.json")):
            name = graph.parent.name
            yield name, functools.partial(check_export, graph, shapes.get(name, {}), arguments.open)
    else:
        for case in all_cases():
            yield case.name, functools.partial(check_case, case)


def carry_out(program: str, check: Check) -> Result:
    with tempfile.TemporaryDirectory() as work:
        try:
            return check(SymgraphProgram(program, Path(work)))
        except RefusedError as error:
            return f"not in {error.engine}", str(error)
        except CrashError as error:
            return "CRASHES", str(error)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run onnx-check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="TEXT", help="only the cases whose names have one of these")
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--architectures", type=Path, metavar="FOLDER", help="export models from PyTorch there; compare")
    what.add_argument("--export", type=Path, metavar="FOLDER", help="export a folder of models, as for mxnet-oracle")
    what.add_argument("--model", type=Path, nargs=2, metavar=("ONNX", "NPZ"), help="run one beside ONNX Runtime")
    parser.add_argument("--open", type=int, action="append", default=[], metavar="AXIS", help="export with it open")
    arguments = parser.parse_intermixed_args()

    checks = [each for each in chosen_checks(arguments) if any(part in each[0] for part in arguments.parts or [""])]
    verdicts: Counter[str] = Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = pool.map(functools.partial(carry_out, arguments.program), [check for _, check in checks])
        for (name, _), (verdict, details) in zip(checks, results, strict=True):
            verdicts[verdict] += 1
            if details:
                print(f"{name:<48} {verdict:<20}{details}", flush=True)
    print(f"Of {len(checks)}:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return 0 if verdicts["agrees"] and not verdicts["DIFFERS"] and not verdicts["CRASHES"] else 1


if __name__ == "__main__":
    sys.exit(main())
