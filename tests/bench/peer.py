"""Time one model on ONNX Runtime or OpenVINO, and print the result as `graft bench --json` does.

It is a process of its own because a peer's idle workers spin, and would slow the next runtime.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

WARM_UP_RUNS = 5
Run = Callable[[], np.ndarray]


def load_onnxruntime(model: Path, inputs: list[np.ndarray], threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feeds = {spec.name: array for spec, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feeds)[0]


def load_openvino(model: Path, inputs: list[np.ndarray], threads: int) -> Run:
    import openvino

    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = openvino.Core().compile_model(str(model), "CPU", config).create_infer_request()
    return lambda: request.infer(inputs)[0]


PEERS = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", type=Path, action="append", required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--output", type=Path, help="save the first output here")
    args = parser.parse_args()

    run = PEERS[args.peer](args.model, [np.load(path) for path in args.input], args.threads)
    seconds = []
    for _ in range(WARM_UP_RUNS + args.runs):
        start = time.perf_counter()
        output = run()
        seconds.append(time.perf_counter() - start)
    if args.output:
        np.save(args.output, output)
    print(json.dumps({"median_ms": 1e3 * median(seconds[WARM_UP_RUNS:])}))


if __name__ == "__main__":
    main()
