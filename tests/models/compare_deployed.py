#!/usr/bin/env python3
"""Run published models on real input, beside ONNX Runtime, and from one compile each.

Silero VAD, rapidocr's three models and Magika come from their packages on PyPI, and Whisper from
Hugging Face. Each runtime carries its own state from run to run. Exits 1 if any output differs.
Needs onnxruntime, huggingface_hub, pillow and the package `graft`.
"""

import argparse
import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from PIL import Image

import graft

PACKAGES = ["silero-vad==6.3", "rapidocr==3.10.0", "magika==1.0.3"]
RATE = 16_000
TOLERANCE = 1e-3


def read_speech(path):
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
        samples = samples[:: file.getnchannels()]
        count = len(samples) * RATE // file.getframerate()
    return (np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)).astype(np.float32)


def planes(picture, height, width):
    pixels = np.asarray(picture.resize((width, height)), np.float32)
    return pixels.transpose(2, 0, 1)[None] / 127.5 - 1


def lines_of(picture):
    height = picture.height // 8
    return [picture.crop((0, i * height, picture.width, (i + 1) * height)) for i in range(8)]


# Each of these yields the outputs of its runs.


def detect_speech(run, arguments):
    for rate, chunk, context in (RATE, 512, 64), (RATE // 2, 256, 32):
        samples = np.pad(read_speech(arguments.speech)[:: RATE // rate], (context, 0))
        state = np.zeros((2, 1, 128), np.float32)
        for start in range(0, len(samples) - chunk - context, chunk):
            part = samples[None, start : start + context + chunk]
            probability, state = run({"input": part, "state": state, "sr": np.array(rate)})
            yield from (probability, state)


def find_text(run, arguments):
    for size in (192, 384), (480, 960), (736, 1472):
        yield from run({"x": planes(arguments.picture, *size)})


def read_lines(*widths):
    def read(run, arguments):
        for count, width in zip((1, 3, 8), widths, strict=True):
            lines = lines_of(arguments.picture)[:count]
            yield from run({"x": np.concatenate([planes(line, 48, width) for line in lines])})

    return read


def name_files(run, arguments):
    def ends(path):
        content = np.frombuffer(path.read_bytes().strip(), np.uint8).astype(np.int32)
        padding = np.full(max(1024 - len(content), 0), 256, np.int32)
        return np.concatenate([content[:1024], padding, padding, content[-1024:]])

    files = [arguments.speech, *sorted(Path(__file__).parents[2].glob("*.*[a-z]"))]
    rows = np.stack([ends(path) for path in files if path.is_file()])
    for count in 1, 3, len(rows):
        yield from run({"bytes": rows[:count]})


def whisper_file(name):
    return hf_hub_download("Xenova/whisper-tiny", name)


def log_mel(samples):
    padded = np.pad(np.pad(samples, (0, 30 * RATE - len(samples))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[::160][:3000]
    power = abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
    # Slaney's scale is linear up to 1 kHz, which is 15 mels.
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / step, 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    pitches = np.linspace(0, RATE / 2, 201)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    filters = [np.interp(pitches, three, (0, 2 / (three[2] - three[0]), 0)) for three in corners]
    logarithms = np.log10(np.maximum(filters @ power.T, 1e-10))
    return ((np.maximum(logarithms, logarithms.max() - 8) + 4) / 4).astype(np.float32)[None]


def transcribe(run, arguments):
    encoder = onnxruntime.InferenceSession(whisper_file("onnx/encoder_model.onnx"))
    (heard,) = encoder.run(
        ["last_hidden_state"], {"input_features": log_mel(read_speech(arguments.speech))}
    )
    names = [
        f"past_key_values.{layer}.{side}.{part}"
        for layer in range(4)
        for side in ("decoder", "encoder")
        for part in ("key", "value")
    ]
    past = dict.fromkeys(names, np.zeros((1, 6, 0, 64), np.float32))
    end_of_text, tokens, text = 50257, [50258, 50259, 50359, 50363], []
    while tokens != [end_of_text] and len(text) < 64:
        feeds = {"input_ids": np.array([tokens]), "encoder_hidden_states": heard}
        logits, *present = run(feeds | past | {"use_cache_branch": np.array([bool(text)])})
        past |= {
            n: p for n, p in zip(names, present[:16], strict=True) if "decoder" in n or not text
        }
        tokens = [int(logits[0, -1].argmax())]
        text += tokens
        yield from (logits, *present)
    vocabulary = json.loads(Path(whisper_file("vocab.json")).read_text())
    words = {number: word.replace("\u0120", " ") for word, number in vocabulary.items()}
    print("".join(words[token] for token in text[:-1]), file=sys.stderr)


def largest_error(path, use, arguments):
    ours = graft.compile(path)
    theirs = onnxruntime.InferenceSession(path)
    pairs = zip(
        use(ours.run, arguments), use(lambda feeds: theirs.run(None, feeds), arguments), strict=True
    )
    errors = [
        abs(a - b).max(initial=0) / abs(b).max(initial=1) if a.shape == b.shape else np.inf
        for a, b in pairs
    ]
    return np.max(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the packages")
    parser.add_argument(
        "--speech", type=Path, required=True, help="a 16-bit WAV file, at most 30 s"
    )
    parser.add_argument(
        "--picture",
        type=lambda path: Image.open(path).convert("RGB"),
        required=True,
        help="of text",
    )
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    folder = arguments.folder
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*install, folder, *PACKAGES], check=True)
    uses = {
        folder / "silero_vad/data/silero_vad.onnx": detect_speech,
        folder / "rapidocr/models/PP-OCRv6_det_small.onnx": find_text,
        folder / "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx": read_lines(192, 192, 256),
        folder / "rapidocr/models/PP-OCRv6_rec_small.onnx": read_lines(320, 517, 768),
        folder / "magika/models/standard_v3_3/model.onnx": name_files,
        Path(whisper_file("onnx/decoder_model_merged.onnx")): transcribe,
    }
    errors = []
    for path, use in uses.items():
        errors.append(largest_error(path, use, arguments))
        print(f"{path.name}: {errors[-1]:.1e}", flush=True)
    return int(not np.max(errors) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
