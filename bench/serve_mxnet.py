"""MXNet's side of serving.py: one pass over images whose sizes it has not seen. It prints a line of JSON."""

import json
import os
import sys
import time

import mxnet as mx
from time_mxnet import load
from worker import Array, Job


def main() -> None:
    job, method = Job.given(), sys.argv[2]
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE" if "unfused" in method else "MKLDNN"
    symbol, arrays = load(job)
    ((name, example),) = job.load("inputs").items()
    executor = symbol.bind(mx.cpu(), arrays, grad_req="null", aux_states=arrays)

    def predict(image: Array) -> list[Array]:
        nonlocal executor
        if method.startswith("reshape"):
            executor = executor.reshape(partial_shaping=True, allow_up_sizing=True, **{name: image.shape})
            executor.arg_dict[name][:] = image
        else:
            given = arrays | {name: mx.nd.array(image)}
            executor = symbol.bind(mx.cpu(), given, grad_req="null", aux_states=arrays, shared_exec=executor)
        return [output.asnumpy() for output in executor.forward()]

    predict(example)
    times_ms = []
    results: dict[str, Array] = {}
    for key, image in list(job.load("images").items()):
        start = time.perf_counter()
        outputs = predict(image)
        times_ms.append((time.perf_counter() - start) * 1e3)
        results |= {f"{key}-output{i}": output for i, output in enumerate(outputs)}
    job.save("peer-outputs", results)
    print(json.dumps({"times_ms": times_ms}))


if __name__ == "__main__":
    main()
