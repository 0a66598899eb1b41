"""Times a 2-layer bidirectional LSTM of width 128 beside PyTorch, in turns. Each length is planned when it comes."""

import argparse
import statistics
import sys
from pathlib import Path

from race import TOLERANCE, run_json
from report import Table, count, figure, processor

NEW_LENGTHS = [20 + (i * 53) % 121 for i in range(30)]
# The mode, the batch and the lengths of the steps.
CASES = {
    "Training, batch 8, 30 new lengths": ("train", 8, NEW_LENGTHS),
    "Training, batch 8, 1,000 steps": ("train", 8, [1000]),
    "Training, batch 1, 30 new lengths": ("train", 1, NEW_LENGTHS),
    "Inference, batch 1, 30 new lengths": ("infer", 1, NEW_LENGTHS),
    "Inference, batch 1, 100 steps 30 times": ("infer", 1, [100] * 30),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--recurrent", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=count, default=5)
    arguments = parser.parse_args()
    engines = [f"{arguments.program}-recurrent"], [sys.executable, Path(__file__).with_name("time_recurrent.py")]
    print(f"{processor()}. Times are of all steps in ms, and memory is what they add to the peak in MB.")
    table = Table({"Case": "<38", "symgraph": ">8", "PyTorch": ">8", "Speed-up": ">8", "Our MB": ">6", "Its MB": ">6"})
    for title, (mode, batch, lengths) in CASES.items():
        words = [mode, *map(str, [batch, *lengths])]
        rounds = [[run_json([*engine, *words]) for engine in engines] for _ in range(arguments.rounds)]
        ours, theirs = (
            {key: statistics.median(each[i][key] for each in rounds) for key in rounds[0][i]} for i in (0, 1)
        )
        if not abs(ours["loss"] / theirs["loss"] - 1) < TOLERANCE:
            sys.exit(f"{title}: the last loss is {ours['loss']} here, but {theirs['loss']} in PyTorch")
        speed_up = statistics.median(peer["ms"] / own["ms"] for own, peer in rounds)
        memory = (figure(each["bytes"], 1e6) for each in (ours, theirs))
        table.add(title, figure(ours["ms"]), figure(theirs["ms"]), f"{speed_up:.2f}x", *memory)


if __name__ == "__main__":
    main()
