"""Hold Graft, and the tests' own formulas, to ONNX Runtime on the operators of language models.

usage: compare_decoders.py [COUNT]
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

import graft

sys.path.insert(0, str(Path(__file__).parent.parent))
from decoder_graphs import CASES


def distance(actual, expected):
    pairs = zip(actual, expected, strict=True)
    return max(abs(a - b).max() / (abs(b).max() + 1e-30) for a, b in pairs)


def main():
    faults = 0
    for make in CASES:
        for seed in range(int(sys.argv[1]) if sys.argv[1:] else 200):
            model, feeds, formula = make(seed)
            ours = distance(graft.InferenceSession(model).run(None, feeds), formula)
            session = onnxruntime.InferenceSession(model.SerializeToString())
            theirs = distance(session.run(None, feeds), formula)
            if not np.max([ours, theirs]) < 1e-4:
                faults += not ours < 1e-4
                print(f"{make.__name__} {seed}: Graft {ours:.1e}, ONNX Runtime {theirs:.1e}")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
