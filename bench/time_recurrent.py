"""PyTorch's side of recurrent.py: train|infer BATCH LENGTH..."""

import json
import math
import sys
import time
from pathlib import Path

import torch

WIDTH = 128
WARM_UP_LENGTH = 7


def numbers(*shape: int) -> torch.Tensor:
    """The same as symgraph gets."""
    squares = torch.arange(math.prod(shape)).square_().remainder_(1009)
    return squares.float().div_(504).sub_(1).reshape(shape)


def peak_bytes() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def main() -> None:
    trains, (batch, *lengths) = sys.argv[1] == "train", map(int, sys.argv[2:])
    first, *sequences = (numbers(length, batch, WIDTH) for length in [WARM_UP_LENGTH, *lengths])
    lstm = torch.nn.LSTM(WIDTH, WIDTH, num_layers=2, bidirectional=True)
    packed = sorted(lstm.parameters(), key=lambda each: each.dim() == 1)  # All weights come before all biases.
    sizes = [each.numel() for each in packed]
    for parameter, values in zip(packed, (0.08 * numbers(sum(sizes))).split(sizes), strict=True):
        parameter.data.copy_(values.view_as(parameter))
    optimizer = torch.optim.SGD(packed, 0.1, fused=True)

    def step(data: torch.Tensor) -> float:
        with torch.inference_mode(not trains):
            loss = lstm(data)[0].square().mean()
        if trains:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return float(loss.detach())

    step(first)
    before, start = peak_bytes(), time.perf_counter()
    losses = [step(sequence) for sequence in sequences]
    print(json.dumps({"ms": (time.perf_counter() - start) * 1e3, "bytes": peak_bytes() - before, "loss": losses[-1]}))


if __name__ == "__main__":
    main()
