"""Exports an encoder of all-MiniLM-L6-v2's size, and a decoder of GPT-2's with its past. The weights are random."""

import sys
import warnings
from pathlib import Path

import torch
import transformers as hf


class Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = hf.BertModel(hf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state


class Decoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = hf.GPT2LMHeadModel(hf.GPT2Config())

    def forward(
        self, ids: torch.Tensor, positions: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = hf.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=ids, position_ids=positions, attention_mask=mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(model: torch.nn.Module, inputs: dict[str, tuple[torch.Tensor, dict[int, str]]], path: Path) -> None:
    for weight in model.parameters():  # Equal ones would be merged.
        weight.data += 0.01 * torch.randn_like(weight)
    values = tuple(value for value, _ in inputs.values())
    axes = {name: axes for name, (_, axes) in inputs.items()}
    torch.onnx.export(model.eval(), values, path, input_names=list(inputs), dynamic_axes=axes, dynamo=False)


def main() -> None:
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity_error()
    torch.manual_seed(0)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)

    def text(length: int, name: str = "sequence") -> tuple[torch.Tensor, dict[int, str]]:
        return torch.ones(2, length, dtype=torch.long), {0: "batch", 1: name}

    if not (folder / "encoder.onnx").exists():
        export(
            Encoder(),
            {name: text(7) for name in ("input_ids", "attention_mask", "token_type_ids")},
            folder / "encoder.onnx",
        )
    if not (folder / "decoder.onnx").exists():
        past = {f"past.{i}": (torch.randn(2, 12, 5, 64), {0: "batch", 2: "past"}) for i in range(24)}
        inputs = {"input_ids": text(3), "position_ids": text(3), "attention_mask": text(8, "total")} | past
        export(Decoder(), inputs, folder / "decoder.onnx")


if __name__ == "__main__":
    main()
