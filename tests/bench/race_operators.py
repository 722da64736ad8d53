"""Time single operators beside ONNX Runtime, at the sizes of real pre- and post-processing.

Each runs from a Python session on either side. Graft's outputs are checked first. A speed-up is
the median over the rounds of the two times' ratio. Exits 1 if any output differs.
"""

import argparse
import re
import sys
import time
from statistics import geometric_mean, median

import numpy as np
import onnxruntime
from operator_cases import CASES

import graft


def median_ms(run, seconds):
    times = []
    while len(times) < 3 or (sum(times) < seconds and len(times) < 2000):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * median(times[len(times) // 4 :])


def session_of(runtime, model, threads):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    # Otherwise its idle threads spin through the other's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return runtime.InferenceSession(model, options)


def agree(actual, expected):
    if actual.shape != expected.shape:
        return False
    # Not NumPy's norm: its BLAS threads would go on spinning while the times are taken.
    expected = expected.astype(float)
    return np.square(actual - expected).sum() <= 1e-6 * np.square(expected).sum()


def race(case, arguments):
    """Return both times and the speed-up, or None if the outputs differ."""
    model = case.model().SerializeToString()
    sessions = [session_of(one, model, arguments.threads) for one in (graft, onnxruntime)]
    ours, theirs = (session.run(None, case.inputs) for session in sessions)
    if not case.is_random and not all(map(agree, ours, theirs)):
        return None
    rounds = [
        [median_ms(lambda s=s: s.run(None, case.inputs), arguments.seconds) for s in sessions]
        for _ in range(arguments.rounds)
    ]
    return *map(median, zip(*rounds, strict=True)), median(b / a for a, b in rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each side in each round")
    parser.add_argument("pattern", nargs="?", default="", help="run the cases that it is found in")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    print("| Case | Graft, ms | ONNX Runtime, ms | Speed-up |\n| --- | --- | --- | --- |")
    results = []
    for name in filter(re.compile(arguments.pattern).search, CASES):
        results.append(result := race(CASES[name](), arguments))
        cells = "{:.3f} | {:.3f} | {:.2f}".format(*result) if result else "wrong | |"
        print(f"| {name} | {cells} |", flush=True)
    ratios = [result[2] for result in results if result]
    print(f"\nMean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")
    return int(None in results)


if __name__ == "__main__":
    sys.exit(main())
