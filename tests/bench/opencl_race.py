"""Print the OpenCL tables of docs/performance.md. Run it on an idle machine.

    python tests/bench/opencl_race.py --models DIR

The first has `opencl` and `adreno` in turn with ONNX Runtime on the processor, and the second the
launches of the GPU families. Each output is first checked against ONNX Runtime's.
"""

import json
import os
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from race import Race, parse_arguments, print_header, print_row

# The compute units of a phone's GPU and of a desktop's.
FAMILIES = {"mobile": 4, "desktop": 64}


def main() -> None:
    args = parse_arguments(__doc__, target="opencl", runs=20)
    os.environ.setdefault("POCL_MAX_PTHREAD_COUNT", str(args.threads))
    with tempfile.TemporaryDirectory() as scratch:

        def checked(name: str, target: str, *flags: str | Path) -> Race:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            race = Race(args.graft, args.models / name, args.threads, args.runs, folder, target)
            race.compile(*flags)
            race.check_output()
            return race

        times = ["`opencl`, ms", "`adreno`, ms", "ONNX Runtime, ms"]
        ratios = ["`opencl` over ONNX Runtime", "`adreno` over `opencl`"]
        print_header("Model", *times, *ratios, "Partitions on `adreno`")
        speedups = []
        report = Path(scratch, "report.json")
        for name in args.names:
            races = [checked(name, "opencl"), checked(name, "adreno", "--report", report)]
            rounds = [
                [
                    *(race.bench().median_ms() for race in races),
                    races[0].peer("onnxruntime").median_ms(),
                ]
                for _ in range(args.rounds)
            ]
            speedups.append([median(r[a] / r[b] for r in rounds) for a, b in ((2, 0), (0, 1))])
            print_row(
                name,
                *(f"{median(column):.1f}" for column in zip(*rounds, strict=True)),
                *(f"{speedup:.2f}x" for speedup in speedups[-1]),
                len(json.loads(report.read_text())["partitions"]),
            )
        means = (geometric_mean(column) for column in zip(*speedups, strict=True))
        print_row("Geometric mean", "", "", "", *(f"{mean:.2f}x" for mean in means), "")

        print_header("Model", *(f"`{f}`, {unit}" for f in FAMILIES for unit in ("launches", "MB")))
        for name in args.names:
            cells = []
            for family, units in FAMILIES.items():
                settings = [f"opencl.family={family}", f"opencl.compute_units={units}"]
                race = checked(name, "opencl", *(f"--config={one}" for one in settings))
                race.runs = 1
                kernels = json.loads(race.bench("--profile", "--warmup=0").stdout)["kernels"]
                cells += [len(kernels), round(sum(kernel["bytes"] for kernel in kernels) / 1e6)]
            print_row(name, *cells)


if __name__ == "__main__":
    main()
