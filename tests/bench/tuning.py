"""Measures what tuning gains, and how fast each strategy gets there. Run it on an idle machine.

    python tests/bench/tuning.py --models DIR recover     # from poor knobs
    python tests/bench/tuning.py --models DIR gain        # from the cost model's
    python tests/bench/tuning.py --models DIR plot -o docs/tuning.svg    # needs matplotlib

DIR has the models that export_models.py makes. `recover` fails unless each case regains 95% of the
untuned speed, and `gain` if a model gets slower by more than the noise. A row of `gain` with no
task changed times the same kernels twice, and so shows that noise.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

POOR = ["--config", "kernelgen.poor_knobs=true"]
STRATEGIES = ["descent", "evolutionary", "random", "grid"]
# Each is TARGET:MODEL:SECONDS.
CASES = ["cpu:resnet18:300", "cpu:mobilenet_v2:300", "cpu:minilm:300", "opencl:resnet18:600"]
LEAST_RECOVERED = 0.95
NOISE = 0.02


@dataclass
class Model:
    args: argparse.Namespace
    target: str
    name: str
    scratch: Path

    def graft(self, *words: str | Path) -> str:
        command = [self.args.graft, *words]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def on(self, command: str, model: Path | None, *flags: str | Path) -> str:
        folder = self.args.models / self.name
        inputs = [f"--input={path}" for path in sorted(folder.glob("input_*.npy"))]
        shared = ["--quiet", f"--target={self.target}", f"--threads={self.args.threads}"]
        return self.graft(command, model or folder / "model.onnx", *inputs, *shared, *flags)

    def tune(self, database: Path, *flags: str) -> Any:
        return json.loads(self.on("tune", None, "--db", database, "--json", *flags))

    def compile(self, label: str, *flags: str | Path) -> Path:
        artifact = self.scratch / f"{label}.graft"
        self.on("compile", None, "-o", artifact, "--no-cache", "--no-fallback", *flags)
        return artifact

    def time(self, artifact: Path) -> float:
        return float(json.loads(self.on("bench", artifact, "--json", "--runs=30"))["median_ms"])


def compare(args: argparse.Namespace, start: list[str], least: float) -> None:
    heads = ["Target", "Model", "Seconds", "Trials", "Tasks changed"]
    heads += ["Start, ms", "Untuned, ms", "Tuned, ms", "Speed"]
    print(f"| {' | '.join(heads)} |\n{'| --- ' * len(heads)}|")
    short = []
    for case in args.cases:
        target, name, seconds = case.split(":")
        with tempfile.TemporaryDirectory() as scratch:
            model = Model(args, target, name, Path(scratch))
            database = model.scratch / "tuning.db"
            strategy = ["--strategy", args.strategy] if args.strategy else []
            summary = model.tune(database, "--seconds", seconds, *strategy, *start)
            artifacts = [model.compile("untuned"), model.compile("tuned", "--db", database, *start)]
            # In turn, so that drift meets both alike.
            rounds = [[model.time(artifact) for artifact in artifacts] for _ in range(args.rounds)]
            untuned, tuned = map(median, zip(*rounds, strict=True))
            first = model.time(model.compile("start", *start)) if start else untuned
            listed = json.loads(model.on("tasks", None, "--json", "--db", database, *start))
        speed = median(before / after for before, after in rounds)
        times = " | ".join(f"{ms:.2f}" for ms in (first, untuned, tuned))
        changed = [task for task in summary["tasks"] if task["improved"]]
        row = f"{target} | {name} | {summary['seconds']:.0f} | {summary['trials']}"
        share = f"{len(changed)} of {len(summary['tasks'])}"
        print(f"| {row} | {share} | {times} | {speed:.2f}x |", flush=True)
        if not start:  # Where the cost model has something to learn.
            defaults = {task["task"]: task["default"] for task in listed}
            for task in changed:
                saved = (task["default_ms"] - task["ms"]) * task["count"]
                change = f"{defaults.get(task['task'])} to {task['knobs']}"
                print(f"  {saved:.3f} ms, {task['name']}: {change}", file=sys.stderr)
        if speed < least:
            short.append(case)
    if short:
        sys.exit(f"below {least:.0%} of the untuned speed: {', '.join(short)}")


def best_so_far(model: Model, strategy: str, trials: int) -> list[float]:
    """After each trial, the sum of the tasks' best times, as often as the model has each."""
    database = model.scratch / f"{strategy}.db"
    summary = model.tune(database, "--strategy", strategy, "--trials", str(trials), *POOR)
    counts = {task["task"]: task["count"] for task in summary["tasks"]}
    best = {task["task"]: task["default_ms"] for task in summary["tasks"] if task["default_ms"]}
    curve = []
    for record in map(json.loads, model.graft("db", "export", database).splitlines()):
        if record["type"] != "trial":
            continue
        if record["code"] == "ok":
            best[record["task"]] = min(record["ms"], best.get(record["task"], record["ms"]))
        curve.append(sum(ms * counts[task] for task, ms in best.items()))
    return curve


def plot(args: argparse.Namespace) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    with tempfile.TemporaryDirectory() as scratch:
        model = Model(args, args.target, args.model, Path(scratch))
        for strategy in STRATEGIES:
            curve = best_so_far(model, strategy, args.trials)
            print(f"{strategy}: {curve[-1]:.2f} ms after {len(curve)} trials", flush=True)
            axes.plot(range(1, len(curve) + 1), curve, label=f"{strategy}: {curve[-1]:.2f} ms")
    axes.set(xlabel="Trials", ylabel="Sum of the tasks' best times, ms", yscale="log")
    axes.set_title(f"{args.model} on {args.target}, {args.threads} threads, from poor knobs")
    axes.yaxis.set_major_formatter(ticker.ScalarFormatter())
    axes.yaxis.set_minor_formatter(ticker.ScalarFormatter())
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    figure.savefig(args.output, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--graft", type=Path, default=Path("build/bin/graft"))
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in ("recover", "gain"):
        comparing = commands.add_parser(name)
        comparing.add_argument("cases", nargs="*", default=CASES)
        comparing.add_argument("--strategy", choices=STRATEGIES)
    drawing = commands.add_parser("plot")
    drawing.add_argument("-o", "--output", type=Path, required=True)
    drawing.add_argument("--model", default="resnet18")
    drawing.add_argument("--target", default="cpu")
    drawing.add_argument("--trials", type=int, default=500)
    args = parser.parse_args()

    if args.command == "recover":
        compare(args, POOR, LEAST_RECOVERED)
    elif args.command == "gain":
        compare(args, [], 1 - NOISE)
    else:
        plot(args)


if __name__ == "__main__":
    main()
