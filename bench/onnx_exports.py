"""Small random transformers and convolutional networks, exported by both of PyTorch's ONNX exporters with open extents.

Each goes into a folder with inputs of other shapes than the export's, and PyTorch's outputs and gradients for them.
"""

import argparse
import contextlib
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers as hf

# A number, or the name of an open extent.
Extent = int | str
EXPORTED = {"batch": 2, "sequence": 7, "target": 5, "height": 64, "width": 96}
CHECKED = {"batch": 3, "sequence": 11, "target": 4, "height": 96, "width": 64}
VOCABULARY = 99
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
SEQ2SEQ = {
    "d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 4, "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48, "decoder_ffn_dim": 48,
}  # fmt: skip
TEXT: dict[str, list[Extent]] = {"input_ids": ["batch", "sequence"], "attention_mask": ["batch", "sequence"]}
IMAGES: dict[str, list[Extent]] = {"pixel_values": ["batch", 3, "height", "width"]}


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], Any]
    inputs: dict[str, list[Extent]]
    outputs: list[str] = field(default_factory=lambda: ["logits"])


def resnet() -> object:
    return hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2], out_features=["stage2"])


def whisper() -> object:
    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1)
    return hf.WhisperConfig(vocab_size=VOCABULARY, num_mel_bins=8, max_source_positions=20, **SEQ2SEQ, **ids)


ARCHITECTURES = {
    "bert": Architecture(
        lambda: hf.BertForSequenceClassification(hf.BertConfig(vocab_size=VOCABULARY, **ENCODER)), TEXT
    ),
    "gpt2": Architecture(
        lambda: hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=VOCABULARY, n_embd=32, n_layer=2, n_head=4)), TEXT
    ),
    "t5": Architecture(
        lambda: hf.T5ForConditionalGeneration(
            # PyTorch cannot export its fused attention.
            hf.T5Config(vocab_size=VOCABULARY, d_model=32, d_kv=8, d_ff=48, num_layers=2, attn_implementation="eager")
        ),
        {**TEXT, "decoder_input_ids": ["batch", "target"]},
    ),
    "vit": Architecture(
        lambda: hf.ViTForImageClassification(hf.ViTConfig(image_size=32, patch_size=8, **ENCODER)),
        {"pixel_values": ["batch", 3, 32, 32]},
    ),
    "resnet": Architecture(lambda: hf.ResNetForImageClassification(resnet()), IMAGES),
    "convnext": Architecture(
        lambda: hf.ConvNextForImageClassification(
            hf.ConvNextConfig(num_stages=2, hidden_sizes=[16, 32], depths=[1, 2])
        ),
        IMAGES,
    ),
    "detr": Architecture(
        lambda: hf.DetrForObjectDetection(hf.DetrConfig(backbone_config=resnet(), num_queries=6, **SEQ2SEQ)),
        IMAGES,
        ["logits", "pred_boxes"],
    ),
    "whisper": Architecture(
        lambda: hf.WhisperForConditionalGeneration(whisper()),
        {
            "input_features": ["batch", 8, 40],
            "decoder_input_ids": ["batch", "target"],
            "decoder_attention_mask": ["batch", "target"],
        },
    ),
    "llama": Architecture(
        lambda: hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=VOCABULARY, num_key_value_heads=2, **ENCODER)), TEXT
    ),
}


class Positional(torch.nn.Module):  # type: ignore[misc]
    """A model with plain tensors going in and out, and with no two weights alike, which exporters would merge."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.model = architecture.build()
        self.model.config.use_cache = False
        # Exporters store a tied weight twice, and the copies then have gradients of their own.
        if head := self.model.get_output_embeddings():
            head.weight = torch.nn.Parameter(head.weight.detach().clone())
        for weight in self.model.state_dict().values():
            if weight.is_floating_point():
                weight += 0.05 * torch.randn_like(weight)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.model(**dict(zip(self.architecture.inputs, inputs, strict=True)))
        return tuple(results[name] for name in self.architecture.outputs)


def random_input(name: str, shape: list[Extent], extents: dict[str, int]) -> torch.Tensor:
    sizes = [extents[extent] if isinstance(extent, str) else extent for extent in shape]
    if name.endswith("mask"):
        return (torch.arange(sizes[1]) < sizes[1] - torch.arange(sizes[0])[:, None]).long()
    return torch.randint(VOCABULARY, sizes) if name.endswith("ids") else torch.randn(sizes)


def export(model: Positional, dynamo: bool, path: Path) -> None:
    shapes = model.architecture.inputs
    inputs = tuple(random_input(name, shape, EXPORTED) for name, shape in shapes.items())
    axes = {name: {i: e for i, e in enumerate(shape) if isinstance(e, str)} for name, shape in shapes.items()}
    extents = {"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes}
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(model, inputs, path, input_names=list(shapes), dynamo=dynamo, **extents)


def gradients_by_initializer(model: Positional, path: Path) -> dict[str, np.ndarray]:
    """Exporters rename weights and transpose them, so they are known by their values. Folded ones are left out."""
    known: dict[bytes, np.ndarray] = {}
    for weight in model.parameters():
        if weight.grad is not None:
            value, gradient = weight.detach().numpy(), weight.grad.numpy()
            known |= {value.T.tobytes(): gradient.T, value.tobytes(): gradient}
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    return {name: known[a.tobytes()].reshape(a.shape) for name, a in stored.items() if a.tobytes() in known}


def write_case(architecture: Architecture, dynamo: bool, folder: Path) -> None:
    torch.manual_seed(0)
    model = Positional(architecture).eval()
    folder.mkdir(parents=True, exist_ok=True)
    export(model, dynamo, folder / "model.onnx")
    inputs = {name: random_input(name, shape, CHECKED) for name, shape in architecture.inputs.items()}
    floats = {name: tensor.requires_grad_() for name, tensor in inputs.items() if tensor.is_floating_point()}
    outputs = model.eval()(*inputs.values())
    heads = [torch.randn_like(output) for output in outputs]
    torch.autograd.backward(outputs, heads)

    def save(name: str, arrays: dict[str, Any]) -> None:
        np.savez(folder / name, **{key: torch.as_tensor(array).detach().numpy() for key, array in arrays.items()})

    save("inputs", inputs)
    save("heads", {f"output{i}": head for i, head in enumerate(heads)})
    save("gradients", gradients_by_initializer(model, folder / "model.onnx") | {n: x.grad for n, x in floats.items()})
    save("outputs", {f"output{i}": output for i, output in enumerate(outputs)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="cases that are there already are kept")
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity_error()
    for name, architecture in ARCHITECTURES.items():
        for exporter in ("torchscript", "dynamo"):
            case = folder / f"{name}-{exporter}"
            if not (case / "outputs.npz").exists():
                print(f"Exporting {case.name}", flush=True)
                write_case(architecture, exporter == "dynamo", case)


if __name__ == "__main__":
    main()
