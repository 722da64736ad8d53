#!/usr/bin/env python3
"""Compile each model of export_open.py once, and compare it with ONNX Runtime at many shapes.

Flags after `--` go to `graft compile`. The artifacts run in this process, which loads no compiler.
Needs numpy, onnxruntime and the graft package. Exits 1 if any result differs.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import graft

Array = NDArray[Any]
Feeds = dict[str, Array]
Runner = Callable[[Feeds], list[Array]]

TOLERANCE = 1e-4
# "The history of the city of Paris begins", in GPT-2's tokens.
PROMPT = [464, 2106, 286, 262, 1748, 286, 6342, 6140]


class MismatchError(Exception):
    pass


@dataclass
class Bench:
    folder: Path
    scratch: Path
    command: str
    flags: list[str]
    threads: int
    runs: int
    count: int

    def compile(self, name: str, *flags: str) -> tuple[Runner, dict[str, Any]]:
        """Return the model and the report."""
        artifact = Path(tempfile.mkdtemp(dir=self.scratch)) / f"{name}.graft"
        report = artifact.with_suffix(".json")
        words = [self.command, "compile", self.folder / f"{name}.onnx", "-o", artifact]
        words += ["--report", report, "--threads", self.threads, *flags, *self.flags]
        subprocess.run([str(word) for word in words], check=True)
        return graft.load(artifact, threads=self.threads).run, json.loads(report.read_text())

    def peer(self, name: str) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        # Its idle threads would otherwise take the cores from the runs that follow.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(self.folder / f"{name}.onnx", options)
        return lambda feeds: list(session.run(None, feeds))

    def milliseconds(self, action: Callable[[], object]) -> float:
        time.sleep(0.02)
        action()
        times = []
        for _ in range(self.runs):
            start = time.perf_counter()
            action()
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)

    def compare(self, ours: Runner, peer: Runner, cases: dict[str, Feeds]) -> None:
        ratios = []
        worst = 0.0
        for label, feeds in cases.items():
            error = max(map(relative_error, ours(feeds), peer(feeds)))
            line = f"  {label:>12}  error {error:.1e}"
            if not error <= TOLERANCE:
                raise MismatchError(line.strip())
            worst = max(worst, error)
            if self.runs:
                own, other = (self.milliseconds(bound(run, feeds)) for run in (ours, peer))
                ratios.append(other / own)
                line += f"  {own:9.2f} ms, ONNX Runtime {other:9.2f} ms"
            print(line, flush=True)
        print(f"  {len(cases)} cases agree, to {worst:.1e} of the largest output")
        if ratios:
            print(f"  geometric mean: {statistics.geometric_mean(ratios):.2f} times as fast")

    def compare_with_fixed(self, name: str, ours: Runner, cases: list[Feeds]) -> None:
        """Time the open artifact in turn with one that is compiled for each case."""
        if not self.runs:
            return
        ratios = []
        for feeds in cases:
            shapes = [f"{port}={'x'.join(map(str, array.shape))}" for port, array in feeds.items()]
            fixed, _ = self.compile(name, *(f"--shape={shape}" for shape in shapes))
            rounds = np.array(
                [[self.milliseconds(bound(run, feeds)) for run in (ours, fixed)] for _ in range(9)]
            )
            ratios.append(np.median(rounds[:, 0] / rounds[:, 1]))
            open_ms, fixed_ms = np.median(rounds, axis=0)
            print(
                f"  {shapes[0]}: {open_ms:.2f} ms open, {fixed_ms:.2f} ms fixed, {ratios[-1]:.2f}"
            )
        print(f"  open over fixed: {np.mean(ratios):.2f} on average, {max(ratios):.2f} at worst")


def bound(run: Runner, feeds: Feeds) -> Callable[[], object]:
    return lambda: run(feeds)


def relative_error(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        raise MismatchError(f"the shape is {actual.shape}, not {expected.shape}")
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else np.inf
    return float(np.abs(actual - expected).max(initial=0) / np.abs(expected).max(initial=1e-9))


def tokens(batch: int, length: int) -> Feeds:
    """Random tokens. The last quarter of the last sample is padding."""
    mask = np.ones((batch, length), np.int64)
    mask[-1, length - length // 4 :] = 0
    ids = np.random.default_rng(length).integers(1000, 30000, mask.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def minilm(bench: Bench) -> None:
    ours, _ = bench.compile(
        "minilm", "--dim", "batch_size=1..32", "--dim", "sequence_length=1..512"
    )
    random = np.random.default_rng(0)
    shapes = [(1, 1), (32, 1), (1, 512), (32, 512)]
    while len(shapes) < bench.count:
        shape = (int(random.integers(1, 33)), int(random.integers(1, 513)))
        if shape not in shapes:
            shapes.append(shape)
    cases = {f"{batch}x{length}": tokens(batch, length) for batch, length in shapes[: bench.count]}
    bench.compare(ours, bench.peer("minilm"), cases)
    sizes = [(1, 1), (1, 9), (1, 37), (1, 128), (8, 29), (1, 500)]
    bench.compare_with_fixed("minilm", ours, [tokens(*size) for size in sizes])


def decode(run: Runner, count: int) -> list[int]:
    """Choose the likeliest token at each step, starting from an empty cache."""
    names = [f"past.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    cache: list[Array] = [np.zeros((1, 12, 0, 64), np.float32) for _ in names]
    text, new = list(PROMPT), PROMPT
    for _ in range(count):
        feeds = dict(zip(names, cache, strict=True))
        feeds["input_ids"] = np.array([new], np.int64)
        feeds["attention_mask"] = np.ones((1, len(text)), np.int64)
        logits, *cache = run(feeds)
        new = [int(logits[0, -1].argmax())]
        text += new
    return text[len(PROMPT) :]


def distilgpt2(bench: Bench) -> None:
    ranges = ("sequence=1..1024", "past=0..1023", "total=1..1024")
    flags = [word for dimension in ranges for word in ("--dim", dimension)]
    ours, _ = bench.compile("distilgpt2", "--shape", "batch=1", *flags)
    peer = bench.peer("distilgpt2")
    count = 2 * bench.count
    actual, expected = decode(ours, count), decode(peer, count)
    if actual != expected:
        raise MismatchError(f"the tokens are {actual}, not {expected}")
    print(f"  the same {count} tokens, {len(set(actual))} of them different")
    if bench.runs:
        own = bench.milliseconds(lambda: decode(ours, count))
        other = bench.milliseconds(lambda: decode(peer, count))
        print(f"  {1000 * count / own:.1f} tokens/s, ONNX Runtime {1000 * count / other:.1f}")


def pictures(seed: int, *shape: int) -> Array:
    """Blocks of colour, with some noise."""
    random = np.random.default_rng(seed)
    *leading, height, width = shape
    blocks = random.random((*leading, height // 32 + 1, width // 32 + 1), np.float32)
    coarse = blocks.repeat(32, -2).repeat(32, -1)[..., :height, :width]
    return 0.95 * coarse + 0.05 * random.random(shape, np.float32)


def classifier(bench: Bench, name: str) -> None:
    ours, _ = bench.compile(
        name, "--dim", "batch=1..8", "--dim", "height=1..512", "--dim", "width=1..512"
    )
    shapes = [(1, 1, 1), (2, 33, 47), (3, 97, 61), (1, 223, 229), (1, 224, 224), (5, 131, 17)]
    shapes += [(8, 67, 71), (1, 509, 512)]
    cases = {
        f"{batch}x{height}x{width}": {"image": pictures(height, batch, 3, height, width)}
        for batch, height, width in shapes[: bench.count]
    }
    bench.compare(ours, bench.peer(name), cases)
    bench.compare_with_fixed(name, ours, list(cases.values()))


def resnet18(bench: Bench) -> None:
    classifier(bench, "resnet18")


def mobilenet_v3(bench: Bench) -> None:
    classifier(bench, "mobilenet_v3")


def by_place(detect: Runner) -> Runner:
    """Two scores that differ only by rounding may come in either order."""

    def run(feeds: Feeds) -> list[Array]:
        boxes, scores, labels = detect(feeds)
        order = np.lexsort((*boxes.T, labels))
        return [boxes[order], scores[order], labels[order], scores]

    return run


def ssdlite(bench: Bench) -> None:
    ours, report = bench.compile("ssdlite")
    convolutions: Counter[str] = Counter()
    for partition in report["partitions"]:
        convolutions[partition["backend"]] += partition["ops"].get("conv", 0)
    print(f"  convolutions: {dict(+convolutions)}")
    if list(+convolutions) != [report["target"]]:
        raise MismatchError("a convolution has fallen back")
    peer = bench.peer("ssdlite")
    cases = {}
    for seed in range(min(bench.count, 5)):
        feeds = {"image": pictures(seed, 3, 320, 320)}
        cases[f"#{seed}, {len(peer(feeds)[0])} boxes"] = feeds
    bench.compare(by_place(ours), by_place(peer), cases)


CHECKS = {check.__name__: check for check in (minilm, distilgpt2, resnet18, mobilenet_v3, ssdlite)}


def main() -> int:
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--graft", default="build/bin/graft")
    parser.add_argument("--models", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each case; 0 for none")
    parser.add_argument("--count", type=int, default=50, help="shapes, and half the tokens")
    arguments = parser.parse_args(words[:cut])

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            arguments.folder,
            Path(scratch),
            arguments.graft,
            words[cut + 1 :],
            arguments.threads,
            arguments.runs,
            arguments.count,
        )
        for name in arguments.models:
            print(name, flush=True)
            try:
                CHECKS[name](bench)
            except MismatchError as error:
                print(f"  WRONG: {error}")
                failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
