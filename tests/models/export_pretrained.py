#!/usr/bin/env python3
"""Save pretrained models from Hugging Face in the layout of ONNX's backend tests.

Each OUT_DIR/CASE holds model.onnx, and test_data_set_0/ with inputs and ONNX Runtime's outputs.
With --graft, each case is then run with the flags after `--` and compared. Cases that are already
there are kept. Needs onnx, onnxruntime, onnxscript, torch, timm and transformers.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
# Writes the model to the path, and returns inputs for it.
Exporter = Callable[[Path], Feeds]

DATA = "test_data_set_0"
TOLERANCE = 1e-4
# Each layer rounds its activations to 8 bits, so a difference in the last bit of a float can move
# a value by a whole step, and later layers spread that.
QUANTISED_TOLERANCE = 5e-2


def tokens(batch: int, length: int) -> Feeds:
    """Random tokens. The last quarter of the last sample is padding."""
    mask = np.ones((batch, length), np.int64)
    mask[-1, length - length // 4 :] = 0
    ids = np.random.default_rng(length).integers(1000, 30000, mask.shape)
    return {"input_ids": ids, "attention_mask": mask}


def random_image() -> Feeds:
    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def minilm(file: str, batch: int, length: int, path: Path) -> Feeds:
    """The file as it is published, with dynamic axes."""
    from huggingface_hub import hf_hub_download

    path.unlink(missing_ok=True)
    path.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
    return tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


def export(model: Any, feeds: Feeds, path: Path, dynamo: bool) -> Feeds:
    import torch

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, data: Any, attention_mask: Any = None) -> Any:
            masking = {} if attention_mask is None else {"attention_mask": attention_mask}
            result = self.model(data, **masking)
            return getattr(result, "logits", result)

    arguments = tuple(torch.from_numpy(array) for array in feeds.values())
    torch.onnx.export(
        Logits().eval(),
        arguments,
        path,
        input_names=list(feeds),
        output_names=["logits"],
        dynamo=dynamo,
        verbose=False,
    )
    return feeds


def vit(dynamo: bool, path: Path) -> Feeds:
    from transformers import ViTForImageClassification

    model = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return export(model, random_image(), path, dynamo)


def distilgpt2(dynamo: bool, path: Path) -> Feeds:
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return export(model, tokens(1, 24), path, dynamo)


def resnet50(photo: Path | None, path: Path) -> Feeds:
    import timm
    from PIL import Image

    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    feeds = random_image()
    if photo:
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        feeds = {"image": prepare(Image.open(photo).convert("RGB"))[None].numpy()}
    return export(model, feeds, path, dynamo=True)


def all_cases(photo: Path | None) -> dict[str, Exporter]:
    cases: dict[str, Exporter] = {"resnet50": partial(resnet50, photo)}
    for batch in (1, 3):
        for length in (7, 64, 200):
            cases[f"minilm_{batch}x{length}"] = partial(minilm, "model.onnx", batch, length)
    cases["minilm_quantised"] = partial(minilm, "model_quantized.onnx", 1, 64)
    for exporter, dynamo in (("torchscript", False), ("dynamo", True)):
        cases[f"vit_{exporter}"] = partial(vit, dynamo)
        cases[f"distilgpt2_{exporter}"] = partial(distilgpt2, dynamo)
    return cases


def save_case(exporter: Exporter, folder: Path) -> None:
    (folder / DATA).mkdir(parents=True, exist_ok=True)
    feeds = exporter(folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    inputs = [feeds[declared.name] for declared in session.get_inputs()]
    for kind, arrays in (("input", inputs), ("output", session.run(None, feeds))):
        for index, array in enumerate(arrays):
            tensor = onnx.numpy_helper.from_array(array)
            onnx.save_tensor(tensor, folder / DATA / f"{kind}_{index}.pb")


def matches(graft: Path, folder: Path, flags: list[str]) -> bool:
    """Run one case, and print its largest error as a share of the largest output."""
    inputs = [f"--input={path}" for path in sorted((folder / DATA).glob("input_*.pb"))]
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(folder / DATA / "output_0.pb"))
    with tempfile.TemporaryDirectory() as out:
        command = [str(graft), "run", str(folder / "model.onnx"), "--output-dir", out]
        if subprocess.run([*command, *inputs, *flags], check=False).returncode != 0:
            print(f"{folder.name}: FAILED to run")
            return False
        actual = np.load(Path(out) / "output_0.npy")
    error = np.inf
    if actual.shape == expected.shape:
        error = np.abs(actual - expected).max() / np.abs(expected).max()
    is_close = bool(error <= (QUANTISED_TOLERANCE if "quantised" in folder.name else TOLERANCE))
    print(f"{folder.name}: {'passed' if is_close else 'WRONG'}, error {error:.1e}", flush=True)
    return is_close


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path, help="a folder outside the repository")
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(all_cases(None))}")
    parser.add_argument("--photo", type=Path, help="the input of resnet50; default: noise")
    parser.add_argument("--graft", type=Path, help="the command to check")
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:cut])
    cases = all_cases(arguments.photo)
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")
    all_match = True
    for name in arguments.cases or cases:
        folder = arguments.out_dir / name
        if not (folder / DATA / "output_0.pb").exists():
            save_case(cases[name], folder)
        if arguments.graft:
            all_match &= matches(arguments.graft, folder, sys.argv[cut + 1 :])
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
