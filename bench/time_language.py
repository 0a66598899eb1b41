"""The peers' side of language.py, with the arguments of symgraph-language."""

import json
import os
import statistics
import sys
import time
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def attention(tokens: str, causal: str, trains: str) -> tuple[float, Any]:
    import torch
    from time_recurrent import numbers

    q, k, v = ((scale * numbers(1, 12, int(tokens), 64)).requires_grad_(trains == "1") for scale in (1, 2, 3))
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal == "1")
        if trains == "1":
            result = torch.autograd.grad(result, (q, k, v), v.detach())[1]
        times.append(time.perf_counter() - start)
    return statistics.median(times), result.numpy()


def session(model: str) -> Any:  # noqa: ANN401
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(model, options)


def counting(batch: int, length: int, first: int) -> Any:  # noqa: ANN401
    return np.arange(first, first + batch * length).reshape(batch, length)


def encoder(model: str, *extents: str) -> tuple[float, Any]:
    runtime = session(model)

    def embed(batch: int, length: int) -> Any:  # noqa: ANN401
        ids = counting(batch, length, 1000)
        return runtime.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0})[0]

    last = embed(1, 5)
    start = time.perf_counter()
    for batch, length in zip(extents[::2], extents[1::2], strict=True):
        last = embed(int(batch), int(length))
    return time.perf_counter() - start, last


def decoder(model: str, prompt: str, count: str) -> tuple[float, Any]:
    runtime = session(model)
    outputs = [np.zeros((1, 12, 0, 64), np.float32)] * len(runtime.get_outputs())

    def feed(tokens: int) -> None:
        seen = outputs[1].shape[2]
        inputs = {f"past.{i}": past for i, past in enumerate(outputs[1:])}
        inputs |= {"input_ids": counting(1, tokens, 1000 + seen), "position_ids": counting(1, tokens, seen)}
        outputs[:] = runtime.run(None, inputs | {"attention_mask": np.ones((1, seen + tokens), np.int64)})

    feed(int(prompt))
    start = time.perf_counter()
    for _ in range(int(count)):
        feed(1)
    return time.perf_counter() - start, outputs[0]


if __name__ == "__main__":
    seconds, values = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({"ms": seconds * 1e3, "check": float(np.square(values, dtype=float).mean())}))
