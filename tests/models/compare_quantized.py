#!/usr/bin/env python3
"""Measure how far Graft and ONNX Runtime end from a quantised model that is computed as written.

CLASSIFIER is an f32 model of one 224x224 picture, such as export_pretrained.py's resnet50. It is
calibrated on crops of the pictures, and run on other crops. MiniLM comes quantised from Hugging
Face, and embeds the sentences of this manual. Exits 1 if Graft's mean error is the larger.
Needs onnxruntime, huggingface_hub, tokenizers 1, pillow and the package `graft`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from PIL import Image
from tokenizers import Tokenizer

import graft

MANUAL = Path(__file__).resolve().parents[2] / "docs"
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def crops(paths, count, seed):
    random = np.random.default_rng(seed)
    for i in range(count):
        picture = Image.open(paths[i % len(paths)]).convert("RGB")
        side = random.uniform(0.5, 1) * min(picture.size)
        left, top = (random.uniform(0, extent - side) for extent in picture.size)
        pixels = np.float32(picture.resize((224, 224), box=(left, top, left + side, top + side)))
        yield np.ascontiguousarray(((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None])


def quantized_classifier(arguments, path):
    name = onnxruntime.InferenceSession(arguments.classifier).get_inputs()[0].name

    class Reader(quantization.CalibrationDataReader):
        remaining = crops(arguments.pictures, 32, 0)

        def get_next(self):
            return next(({name: crop} for crop in self.remaining), None)

    quantization.quant_pre_process(arguments.classifier, path, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(path, path, Reader(), per_channel=True, activation_type=unsigned)
    return path, [{name: crop} for crop in crops(arguments.pictures, arguments.count, 1)]


def quantized_minilm(arguments):
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    text = " ".join(path.read_text() for path in sorted(MANUAL.glob("*.md")))
    sentences = [sentence for sentence in text.split(". ") if "|" not in sentence]
    encodings = [tokenizer.encode(one) for one in sentences[: arguments.count]]
    rows = [np.array([one.ids[: sum(one.attention_mask)]]) for one in encodings]
    feeds = [
        {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0} for ids in rows
    ]
    return hf_hub_download(repository, "onnx/model_quantized.onnx"), feeds


def compare(name, path, feeds):
    """Print the errors, relative to the norm, and return whether Graft's mean is no larger."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    unfused = onnxruntime.InferenceSession(path, options)
    expected = [unfused.run(None, feed)[0] for feed in feeds]
    means = []
    for module in graft, onnxruntime:
        session = module.InferenceSession(str(path))
        errors = [
            np.linalg.norm(session.run(None, feed)[0] - right) / np.linalg.norm(right)
            for feed, right in zip(feeds, expected, strict=True)
        ]
        means.append(np.mean(errors))
        margin = np.std(errors) / len(errors) ** 0.5
        print(
            f"{name:10} {module.__name__:12} {means[-1]:.5f} ± {margin:.5f}, most {max(errors):.4f}"
        )
    return means[0] <= means[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("classifier", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        classifier = quantized_classifier(arguments, Path(folder) / "model.onnx")
        verdicts = [
            compare("classifier", *classifier),
            compare("minilm", *quantized_minilm(arguments)),
        ]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
