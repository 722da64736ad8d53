"""Export the benchmark models: OUT_DIR/NAME/model.onnx beside input_0.npy, input_1.npy, ...

The weights are seeded, and BatchNorm is left unfolded with statistics fitted to random images, so
that activations keep a realistic scale.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers

Example = tuple[torch.nn.Module, dict[str, torch.Tensor]]


def calibrated(model: torch.nn.Module, batch: int = 1, side: int = 224) -> Example:
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            torch.nn.init.uniform_(module.weight, 0.2, 0.8)
            torch.nn.init.normal_(module.bias, 0.1, 0.2)
        elif isinstance(module, torch.nn.Linear):
            torch.nn.init.normal_(module.weight, 0.0, module.in_features**-0.5)
    with torch.no_grad():
        model.train()(torch.randn(4, 3, side, side))
    return model.eval(), {"input": torch.randn(batch, 3, side, side)}


def vision(name: str, batch: int = 1) -> Example:
    return calibrated(torchvision.models.get_model(name, weights=None), batch)


def vit_small() -> Example:
    return calibrated(torchvision.models.VisionTransformer(224, 16, 12, 6, 384, 1536))


class Picked(torch.nn.Module):
    """The one tensor that `pick` gets from a model and its input."""

    def __init__(self, model: torch.nn.Module, pick: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.model, self.pick = model, pick

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.pick(self.model, x)


def inception() -> Example:
    return calibrated(torchvision.models.Inception3(aux_logits=False, init_weights=False), side=299)


def segmenter() -> Example:
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return calibrated(Picked(model, lambda model, x: model(x)["out"]), side=512)


def detector() -> Example:
    """Up to its boxes and scores: with seeded weights, suppression would choose among ties."""

    def predict(model: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
        return torch.cat(list(model.head(list(model.backbone(x).values())).values()), -1)

    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    return calibrated(Picked(model, predict), side=320)


def last_state(model: torch.nn.Module) -> torch.nn.Module:
    return Picked(model, lambda model, x: model(x).last_hidden_state)


def mobilevit() -> Example:
    return calibrated(
        last_state(transformers.MobileViTModel(transformers.MobileViTConfig())), 1, 256
    )


def wav2vec2() -> Example:
    """The base model with four of its layers, on a second of sound."""
    config = transformers.Wav2Vec2Config(num_hidden_layers=4, attn_implementation="eager")
    return last_state(transformers.Wav2Vec2Model(config)).eval(), {"input": torch.randn(1, 16000)}


class MiniLm(torch.nn.Module):
    """A BERT encoder with the dimensions of all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(
            hidden_size=384,
            num_hidden_layers=6,
            num_attention_heads=12,
            intermediate_size=1536,
            initializer_range=0.05,
            attn_implementation="eager",
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def minilm(tokens: int) -> Example:
    mask = (torch.arange(tokens) < tokens * 100 // 128).long()[None]
    ids = torch.randint(0, 30522, (1, tokens))
    return MiniLm().eval(), {"input_ids": ids, "attention_mask": mask}


CNNS = [
    "resnet18",
    "resnet50",
    "squeezenet1_1",
    "mobilenet_v2",
    "mobilenet_v3_large",
    "efficientnet_b0",
]
OTHER_CNNS = [
    "densenet121",
    "resnext50_32x4d",
    "shufflenet_v2_x1_0",
    "regnet_y_400mf",
    "convnext_tiny",
    "swin_t",
]
MODELS: dict[str, Callable[[], Example]] = {
    **{name: partial(vision, name) for name in CNNS + OTHER_CNNS},
    "vit_small": vit_small,
    "minilm": partial(minilm, 128),
    "inception_v3": inception,
    "deeplabv3_mobilenet": segmenter,
    "ssdlite320": detector,
    "mobilevit_s": mobilevit,
    "wav2vec2": wav2vec2,
    "resnet18_batch8": partial(vision, "resnet18", 8),
    "minilm_16": partial(minilm, 16),
    "minilm_512": partial(minilm, 512),
}


def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=["output"],
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )
    for index, tensor in enumerate(inputs.values()):
        np.save(folder / f"input_{index}.npy", tensor.numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*", help="default: all of " + " ".join(MODELS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.names or MODELS:
        export(name, args.out_dir / name)
        print(name, flush=True)


if __name__ == "__main__":
    main()
