"""Time Graft beside ONNX Runtime and OpenVINO, and print the tables of docs/performance.md.

Graft's output is first checked against ONNX Runtime's. Each runtime then runs in turn, in a new
process, for several rounds. A speed-up is the median over the rounds of the two times' ratio.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

PEERS = ["onnxruntime", "openvino"]
SUITE = [
    "resnet18",
    "resnet50",
    "squeezenet1_1",
    "mobilenet_v2",
    "mobilenet_v3_large",
    "efficientnet_b0",
    "vit_small",
    "minilm",
]
Words = list[str | Path]


@dataclass
class Finished:
    stdout: bytes
    seconds: float
    peak_mb: float

    def median_ms(self) -> float:
        return float(json.loads(self.stdout)["median_ms"])


def run(command: Words) -> Finished:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("failed: " + " ".join(map(str, command)))
    return Finished(stdout, time.perf_counter() - start, usage.ru_maxrss / 1024)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


@dataclass
class Race:
    graft: Path
    folder: Path
    threads: int
    runs: int
    scratch: Path
    target: str = "cpu"

    @property
    def artifact(self) -> Path:
        return self.scratch / "model.graft"

    def flags(self) -> Words:
        inputs = sorted(self.folder.glob("input_*.npy"))
        return [
            "--threads",
            str(self.threads),
            *(word for path in inputs for word in ("--input", path)),
        ]

    def compile(self, *more: str | Path) -> Finished:
        model = self.folder / "model.onnx"
        return run(
            [
                self.graft,
                "compile",
                model,
                "-o",
                self.artifact,
                "--target",
                self.target,
                "--no-fallback",
                "--no-cache",
                "--threads",
                str(self.threads),
                *more,
            ]
        )

    def bench(self, *more: str) -> Finished:
        return run(
            [
                self.graft,
                "bench",
                self.artifact,
                *self.flags(),
                "--runs",
                str(self.runs),
                "--json",
                *more,
            ]
        )

    def peer(self, name: str, *more: str | Path) -> Finished:
        script = Path(__file__).with_name("peer.py")
        return run(
            [
                sys.executable,
                script,
                name,
                self.folder / "model.onnx",
                *self.flags(),
                "--runs",
                str(self.runs),
                *more,
            ]
        )

    def check_output(self) -> None:
        run(
            [
                self.graft,
                "run",
                self.artifact,
                *self.flags(),
                "--output-dir",
                self.scratch,
                "--quiet",
            ]
        )
        self.peer("onnxruntime", "--runs", "1", "--output", self.scratch / "expected.npy")
        actual, expected = (
            np.load(self.scratch / name) for name in ("output_0.npy", "expected.npy")
        )
        margin = 2e-4 * min(1.0, float(np.abs(expected).max()))
        np.testing.assert_allclose(
            actual, expected, 1e-3, margin, err_msg=self.folder.name, strict=True
        )


def parse_arguments(description: str | None, target: str, runs: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--graft", type=Path, default=Path("build/bin/graft"))
    parser.add_argument("--models", type=Path, required=True, help="made by export_models.py")
    parser.add_argument("--target", default=target)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("names", nargs="*", default=SUITE, help="folders under --models")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments(__doc__, target="cpu", runs=30)
    os.environ.setdefault("POCL_MAX_PTHREAD_COUNT", str(args.threads))

    print(
        f"{args.threads} threads, fp32; " + ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    )
    print_header(
        "Model",
        "Graft, ms",
        "ONNX Runtime, ms",
        "OpenVINO, ms",
        "Over ONNX Runtime",
        "Over OpenVINO",
    )
    speedups: dict[str, list[float]] = {peer: [] for peer in PEERS}
    costs = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.names:
            race = Race(
                args.graft, args.models / name, args.threads, args.runs, Path(scratch), args.target
            )
            compiled = race.compile()
            race.check_output()
            rounds = [[race.bench(), *map(race.peer, PEERS)] for _ in range(args.rounds)]
            for column, peer in enumerate(PEERS, 1):
                speedups[peer].append(
                    median(r[column].median_ms() / r[0].median_ms() for r in rounds)
                )
            times = (
                median(result.median_ms() for result in column)
                for column in zip(*rounds, strict=True)
            )
            print_row(
                name,
                *(f"{ms:.2f}" for ms in times),
                *(f"{speedups[peer][-1]:.2f}x" for peer in PEERS),
            )
            costs.append(
                [
                    name,
                    f"{compiled.seconds:.1f}",
                    *(f"{result.peak_mb:.0f}" for result in [compiled, *rounds[0]]),
                ]
            )
        peak = max(json.loads(race.bench("--profile").stdout)["peak_gflops"].values())
    print_row(
        "Geometric mean", "", "", "", *(f"{geometric_mean(speedups[peer]):.2f}x" for peer in PEERS)
    )

    print_header(
        "Model", "Compile, s", "Compile, MB", "Run, MB", "ONNX Runtime, MB", "OpenVINO, MB"
    )
    for row in costs:
        print_row(*row)
    print(f"\nThe machine's peak on these threads: {peak:.0f} GFLOP/s")


if __name__ == "__main__":
    main()
