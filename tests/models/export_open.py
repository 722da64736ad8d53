#!/usr/bin/env python3
"""Save the models that compare_open.py runs, each as OUT_DIR/NAME.onnx.

Files that are already there are kept. Needs onnx, torch, torchvision and transformers.
"""

import argparse
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def minilm(path: Path) -> None:
    """The file as it is published."""
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def distilgpt2(path: Path) -> None:
    """One step of decoding, which takes the keys and values so far and gives them back longer."""
    from transformers import DynamicCache, GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")
    config = model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, input_ids: Any, attention_mask: Any, *past: Any) -> tuple[Any, ...]:
            cache = DynamicCache()
            for layer in range(config.n_layer):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            result = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache)
            present = [part for layer in cache.layers for part in (layer.keys, layer.values)]
            return (result.logits, *present)

    past = [torch.zeros(2, config.n_head, 3, config.n_embd // config.n_head) for _ in parts]
    torch.onnx.export(
        Step().eval(),
        (torch.ones(2, 4, dtype=torch.int64), torch.ones(2, 7, dtype=torch.int64), *past),
        path,
        input_names=["input_ids", "attention_mask", *(f"past.{part}" for part in parts)],
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_axes={
            "input_ids": {0: "batch", 1: "sequence"},
            "attention_mask": {0: "batch", 1: "total"},
            **{f"past.{part}": {0: "batch", 2: "past"} for part in parts},
        },
        dynamo=False,
    )


def calibrate(network: Any, images: Any) -> None:
    """Give each BatchNorm the statistics of these images, which keeps random weights alive."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(images)
    network.eval()


def pictures(count: int, side: int) -> Any:
    """Blocks of colour with some noise, like those of compare_open.py."""
    blocks = torch.rand(count, 3, side // 32, side // 32)
    return 0.95 * torch.nn.functional.interpolate(blocks, scale_factor=32) + 0.05 * torch.rand(
        count, 3, side, side
    )


def classifier(name: str, path: Path) -> None:
    """With seeded weights, and its BatchNorms not yet folded."""
    import torchvision

    model = torchvision.models.get_model(name)
    calibrate(model, pictures(4, 96))
    torch.onnx.export(
        model,
        (pictures(1, 64),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch", 2: "height", 3: "width"}},
        do_constant_folding=False,
        dynamo=False,
    )


def resnet18(path: Path) -> None:
    classifier("resnet18", path)


def mobilenet_v3(path: Path) -> None:
    classifier("mobilenet_v3_large", path)


def ssdlite(path: Path, dynamic_axes: Any = None) -> None:
    """With its post-processing, and seeded weights under which a few hundred boxes stand out."""
    import torchvision

    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, score_thresh=0.2
    ).eval()

    class Network(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, images: Any) -> Any:
            return model.head(list(model.backbone(2 * images - 1).values()))["cls_logits"]

    images = pictures(8, 320)
    network = Network()
    calibrate(network, images)
    with torch.no_grad():
        spread = network(images).std()
        for block in model.head.classification_head.module_list:
            block[-1].weight *= 1.5 / spread
            block[-1].bias.view(-1, 91)[:, 0] = 8  # The background wins nearly everywhere.
    torch.onnx.export(
        model,
        ([images[0]],),
        path,
        input_names=["image"],
        output_names=["boxes", "scores", "labels"],
        dynamic_axes=dynamic_axes,
        dynamo=False,
    )


def ssdlite_open(path: Path) -> None:
    """The same for pictures of any size, which compare_exported.py takes."""
    ssdlite(path, {"image": {1: "height", 2: "width"}})


EXPORTERS: dict[str, Callable[[Path], None]] = {
    exporter.__name__: exporter
    for exporter in (minilm, distilgpt2, resnet18, mobilenet_v3, ssdlite, ssdlite_open)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--models", nargs="+", choices=list(EXPORTERS), default=list(EXPORTERS))
    arguments = parser.parse_args()
    arguments.out_dir.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in arguments.models:
        path = arguments.out_dir / f"{name}.onnx"
        if not path.exists():
            torch.manual_seed(0)
            EXPORTERS[name](path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
        print(path, flush=True)


if __name__ == "__main__":
    main()
