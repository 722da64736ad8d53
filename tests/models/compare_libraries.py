#!/usr/bin/env python3
"""Run libraries that use ONNX Runtime, unchanged, on it and on Graft with no fallback.

Each job has a process of its own on either side, in each round. `start` is the time to load the
models and do the job once, with Graft's cache filled, and `job` that of doing it again. Exits 1 if
any result differs. Needs the libraries that are named, huggingface_hub, and the package `graft`.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
ROOT = Path(__file__).resolve().parents[2]
SENTENCES = [line for line in (ROOT / "docs/tuning.md").read_text().splitlines() if len(line) > 40]
MINILM = "Xenova/all-MiniLM-L6-v2"


def rapidocr_job(args):
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})

    def job():
        result = engine(args.page)
        return [list(result.txts), np.float32(result.scores), result.boxes]

    return job


def fastembed_job(args):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf=MINILM)
    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, source, 384, "onnx/model.onnx")
    model = TextEmbedding(MINILM)
    return lambda: [np.array(list(model.embed(SENTENCES)))]


def magika_job(args):
    from magika import Magika

    model, paths = Magika(), sorted((ROOT / "sdk").rglob("*.*"))[:100]

    def job():
        results = model.identify_paths(paths)
        return [[one.output.label for one in results], np.float32([one.score for one in results])]

    return job


def silero_job(args):
    import torch
    from compare_deployed import read_speech
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, speech = load_silero_vad(onnx=True), torch.tensor(np.tile(read_speech(args.speech), 20))
    return lambda: [
        get_speech_timestamps(speech, model),
        model.audio_forward(speech, 16000).numpy(),
    ]


def piper_job(args):
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    )
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    text = (
        "The north wind and the sun were disputing which was the stronger. A traveller came along."
    )
    return lambda: [chunk.audio_float_array for chunk in voice.synthesize(text, without_noise)]


def optimum_job(args):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    where = {"subfolder": "onnx", "file_name": "model.onnx"}
    models = [
        ORTModelForFeatureExtraction.from_pretrained(MINILM, use_io_binding=binds, **where)
        for binds in (False, True)
    ]
    batches = [
        tokenizer(SENTENCES[i : i + 8], padding=True, return_tensors="pt") for i in range(0, 40, 8)
    ]
    return lambda: [model(**one).last_hidden_state.numpy() for model in models for one in batches]


JOBS = {
    "rapidocr": rapidocr_job,
    "fastembed": fastembed_job,
    "magika": magika_job,
    "silero-vad": silero_job,
    "piper-tts": piper_job,
    "optimum-onnx": optimum_job,
}


def measure(name, on_graft, args):
    start = time.perf_counter()
    if on_graft:
        __import__("graft").replace_onnxruntime(fallback=False)
    job = JOBS[name](args)
    results = job()
    times = [time.perf_counter() - start]
    for _ in range(3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return results, times[0], median(times[1:])


def distance(ours, theirs):
    if not isinstance(theirs, np.ndarray):
        return float(ours != theirs)
    return abs(ours - theirs).max() / abs(theirs).max() if ours.shape == theirs.shape else 1


def compare(name, args):
    def run(on_graft):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure, name, on_graft, args).result()

    ours, cold, _ = run(True)
    rounds = [(run(True), run(False)) for _ in range(args.rounds)]
    error = np.max([distance(*pair) for pair in zip(ours, rounds[0][1][0], strict=True)])
    figures = [
        f"{title} {median(a[i] for a, _ in rounds):.3f} s, "
        f"{median(b[i] / a[i] for a, b in rounds):.2f}x"
        for i, title in ((1, "start"), (2, "job"))
    ]
    print(f"{name}: off by {error:.1e}; first start {cold:.1f} s;", "; ".join(figures), flush=True)
    return error < 1e-3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", help="a picture of text, for rapidocr")
    parser.add_argument("--speech", help="a WAV file, for silero-vad")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("libraries", nargs="+", choices=list(JOBS))
    args = parser.parse_args()
    verdicts = [compare(name, args) for name in args.libraries]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
