"""Time models in ONNX Runtime with Graft as its provider, beside Graft's own session.

Each folder has a model.onnx of fixed shapes. No node may stay with ONNX Runtime, and outputs are
checked against its own. Exits 1 if one differs.
"""

import argparse
import sys
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
from race_operators import agree, median_ms, session_of

import graft

NAME = "GraftExecutionProvider"


def provider_session(path, threads):
    options = onnxruntime.SessionOptions()
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, {"threads": str(threads)})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(path, options, enable_fallback=False)


def race(path, args):
    own, alone = (session_of(one, path, args.threads) for one in (graft, onnxruntime))
    provided = provider_session(path, args.threads)
    random = np.random.default_rng(0)
    feeds = {
        arg.name: random.random(arg.shape, "f4") if "float" in arg.type else np.ones(arg.shape, int)
        for arg in own.get_inputs()
    }
    is_right = all(map(agree, provided.run(None, feeds), alone.run(None, feeds)))
    rounds = [
        [median_ms(lambda one=one: one.run(None, feeds), 0.2) for one in (provided, own, alone)]
        for _ in range(args.rounds)
    ]
    share, gain = (median(times[i] / times[0] for times in rounds) for i in (1, 2))
    figures = f"{share:.0%} of Graft's own speed, {gain:.2f}x ONNX Runtime's"
    print(f"{path.parent.name:20}", figures if is_right else "wrong", flush=True)
    return is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("folders", nargs="+", type=Path)
    args = parser.parse_args()
    onnxruntime.register_execution_provider_library(NAME, graft.onnxruntime_provider())
    verdicts = [race(folder / "model.onnx", args) for folder in args.folders]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
