#!/usr/bin/env python3
"""Export a model with open sizes, and hold the library to ONNX Runtime and to its own artifact.

    compare_exported.py embedder|detector|decoder MODEL.onnx WORK_DIR [--time]

The example program runs under AddressSanitizer, at three sizes and at each corner of the ranges.
With --time, time_library.c takes the three sizes instead. Needs onnxruntime and a C compiler.
"""

import argparse
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

SOURCE = Path(__file__).resolve().parents[2]
RANDOM = np.random.default_rng(0)


def embedder_inputs(_, batch, length):
    ids = RANDOM.integers(1000, 20000, (batch, length))
    return [ids, np.ones_like(ids), np.zeros_like(ids)]


def detector_inputs(_, height, width):
    """Make blocks of colour with some noise, as export_open.py calibrates with."""
    blocks = RANDOM.random((3, 10, 10), "f4")
    picture = blocks[:, np.arange(height) * 10 // height][:, :, np.arange(width) * 10 // width]
    return [0.95 * picture + 0.05 * RANDOM.random((3, height, width), "f4")]


def decoder_inputs(peer, length, total, capacity):
    """Fill the caches with what ONNX Runtime makes of the earlier tokens."""
    ports = peer.get_inputs()
    ids = np.resize([504, 3365, 6354, 16438, 27003, 690, 260, 23790, 2767, 30], (1, total))
    used = total - length
    caches = [np.zeros((1, port.shape[1], capacity, 64), "f4") for port in ports[2:]]
    if used > 0:
        prompt = [ids[:, :used], np.ones((1, used), "i8"), *(cache[:, :, :0] for cache in caches)]
        _, *presents = peer.run(None, {port.name: x for port, x in zip(ports, prompt, strict=True)})
        for cache, present in zip(caches, presents, strict=True):
            cache[:, :, :used] = present
    return [ids[:, used:], np.ones((1, total), "i8"), *caches]


# For each kind: its inputs, the dimensions in the library's order, three sizes, and further flags.
KINDS = {
    "embedder": (
        embedder_inputs,
        {"batch_size": (1, 8), "sequence_length": (1, 512)},
        [(1, 8), (1, 128), (4, 77)],
        [],
    ),
    "detector": (
        detector_inputs,
        {"height": (64, 1024), "width": (64, 1024)},
        [(320, 320), (480, 640), (200, 333)],
        [],
    ),
    "decoder": (
        decoder_inputs,
        {
            "sequence_length": (1, 256),
            "total_sequence_length": (1, 1024),
            "past_sequence_length": (0, 1024),
        },
        [(1, 33, 512), (1, 500, 512), (64, 64, 512)],
        ["--shape", "batch_size=1", "--shape", "kv_cache_dim=64"],
    ),
}
DECODER_CORNERS = [(1, 1, 0), (1, 1, 1024), (256, 256, 0), (1, 1024, 1024), (256, 1024, 1024)]


def call(*words):
    done = subprocess.run(
        [str(word) for word in words], stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout


def error_of(got, expected):
    """Give the largest error as a share of the largest magnitude."""
    if got.size != expected.size:
        return np.inf
    return float(
        abs(got - expected.ravel()).max(initial=0) / max(abs(expected).max(initial=0), 1e-30)
    )


def in_order_of(expected, boxes, scores, labels):
    """Pair each expected detection with the nearest, as near ties come in any order."""
    boxes = boxes.reshape(-1, 4)
    distances = abs(expected[0][:, None] - boxes).max(2) + 1e3 * (expected[2][:, None] != labels)
    order = distances.argmin(1) if len(boxes) == len(expected[0]) else slice(None)
    return [boxes[order].ravel(), scores[order], labels[order]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=list(KINDS))
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    options = parser.parse_args()
    make_inputs, ranges, sizes, flags = KINDS[options.kind]
    folder, build, graft = options.folder, options.build.resolve(), options.build / "bin/graft"

    if not (folder / "time_library").exists():
        flags = [*flags, "--threads", options.threads]
        flags += [f"--dim={name}={low}..{high}" for name, (low, high) in ranges.items()]
        call(graft, "export", options.model, "-o", folder, "--name", "net", *flags)
        call(graft, "compile", options.model, "-o", folder / "net.graft", *flags)
        library = ["-I", folder, folder / "libnet.a", "-lm", "-pthread", "-o"]
        call("cc", "-fsanitize=address", folder / "net_example.c", *library, folder / "example")
        host = [f"-I{SOURCE}/sdk/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lgraft"]
        call(
            "cc",
            "-O2",
            Path(__file__).with_name("time_library.c"),
            *host,
            *library,
            folder / "time_library",
        )

    peer = onnxruntime.InferenceSession(options.model)
    corners = DECODER_CORNERS if options.kind == "decoder" else itertools.product(*ranges.values())
    are_all_equal = True
    for dims in sizes if options.time else [*sizes, *corners]:
        inputs = make_inputs(peer, *dims)
        files = [folder / f"input_{i}" for i in range(len(inputs))]
        for array, path in zip(inputs, files, strict=True):
            array.tofile(path)
        if options.time:
            timed = call(
                folder / "time_library", folder / "net.graft", options.threads, *dims, *files
            )
            ours, artifact, workspace = map(float, timed.split())
            print(
                f"{dims}: library {ours} ms, artifact {artifact} ms, ratio {ours / artifact:.3f}, "
                f"workspace {workspace / 2**20:.1f} MiB",
                flush=True,
            )
            continue
        feeds = {port.name: array for port, array in zip(peer.get_inputs(), inputs, strict=True)}
        expected = peer.run(None, feeds)
        paths = [folder / f"output_{i}" for i in range(len(expected))]
        call(folder / "example", options.threads, *dims, *files, *paths)
        np.savez(folder / "feeds.npz", **feeds)
        call(
            graft,
            "run",
            folder / "net.graft",
            "-i",
            folder / "feeds.npz",
            "--output-dir",
            folder,
            "--threads",
            options.threads,
        )
        is_equal = all(path.read_bytes() == np.load(f"{path}.npy").tobytes() for path in paths)
        are_all_equal &= is_equal
        results = [
            np.fromfile(path, right.dtype) for path, right in zip(paths, expected, strict=True)
        ]
        if options.kind == "detector":
            results = in_order_of(expected, *results)
        errors = list(map(error_of, results, expected[: 1 if options.kind == "decoder" else None]))
        print(
            f"{dims}: {list(expected[0].shape)}, {'as' if is_equal else 'NOT as'} the artifact, "
            f"off ONNX Runtime's by {', '.join(f'{error:.1e}' for error in errors)}",
            flush=True,
        )
    sys.exit(0 if are_all_equal else 1)


if __name__ == "__main__":
    main()
