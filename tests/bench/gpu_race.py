"""Time Graft beside PyTorch on a GPU, and print the table of docs/performance.md.

Graft's output is first checked against ONNX Runtime's. A time is the median of whole inferences,
from input in the host's memory to output there, in f32 without TF32. The runtimes take turns for
several rounds, and a speed-up is the median over the rounds of the two times' ratio.
"""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

import torch
from export_models import MODELS
from race import Race, parse_arguments, print_header, print_row
from torch.fx.experimental.optimization import fuse

WARM_UP_RUNS = 20
Inference = Callable[[], torch.Tensor]


def load_pytorch(name: str) -> list[Inference]:
    """Return an inference that launches kernel by kernel, and one that replays a captured graph."""
    model, inputs = MODELS[name]()
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
        model = fuse(model)
    model = model.cuda()
    on_device = [tensor.cuda() for tensor in inputs.values()]

    def upload() -> None:
        for target, source in zip(on_device, inputs.values(), strict=True):
            target.copy_(source)

    def eager() -> torch.Tensor:
        upload()
        return model(*on_device).cpu()

    # cuDNN picks its algorithms in the first runs, which a capture would not allow.
    for _ in range(3):
        eager()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = model(*on_device)

    def replayed() -> torch.Tensor:
        upload()
        graph.replay()
        return output.cpu()

    return [eager, replayed]


def median_ms(infer: Inference, runs: int) -> float:
    seconds = []
    for _ in range(WARM_UP_RUNS + runs):
        start = time.perf_counter()
        infer()
        seconds.append(time.perf_counter() - start)
    return 1e3 * median(seconds[WARM_UP_RUNS:])


def main() -> None:
    args = parse_arguments(__doc__, target="opencl", runs=100)
    torch.set_grad_enabled(False)
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    print(f"{torch.cuda.get_device_name()}, fp32; {args.target}, PyTorch {torch.__version__}")
    print_header(
        "Model", "Launches", "Graft, ms", "Eager, ms", "Replayed, ms", "Over eager", "Over replayed"
    )
    speedups = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.names:
            race = Race(
                args.graft, args.models / name, args.threads, args.runs, Path(scratch), args.target
            )
            race.compile()
            race.check_output()
            peers = load_pytorch(name)
            rounds = [
                [
                    race.bench("--warmup", str(WARM_UP_RUNS)).median_ms(),
                    *(median_ms(peer, args.runs) for peer in peers),
                ]
                for _ in range(args.rounds)
            ]
            speedups.append([median(r[column] / r[0] for r in rounds) for column in (1, 2)])
            print_row(
                name,
                len(json.loads(race.bench("--profile").stdout)["kernels"]),
                *(f"{median(column):.2f}" for column in zip(*rounds, strict=True)),
                *(f"{speedup:.2f}x" for speedup in speedups[-1]),
            )
    means = (geometric_mean(column) for column in zip(*speedups, strict=True))
    print_row("Geometric mean", "", "", "", "", *(f"{mean:.2f}x" for mean in means))


if __name__ == "__main__":
    main()
