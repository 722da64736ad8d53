#!/usr/bin/env python3
"""Write the valid files that a fuzzer starts from."""

import argparse
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def tensor_file() -> Iterator[bytes]:
    versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
    for dtype, shape in zip(DTYPES, itertools.cycle([(2, 3), (), (2, 1, 2), (0, 2), (5,)])):
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
        for stored in array, np.asfortranarray(array.astype(array.dtype.newbyteorder())):
            file = io.BytesIO()
            np.lib.format.write_array(file, stored, next(versions))
            yield file.getvalue()
        tensor = numpy_helper.from_array(array, "x")
        yield tensor.SerializeToString()
        yield helper.make_tensor("x", tensor.data_type, shape, array.ravel()).SerializeToString()
    for save in np.savez, np.savez_compressed:
        file = io.BytesIO()
        save(file, np.eye(2), mask=np.ones(3, bool))
        yield file.getvalue()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {seeds.__name__: seeds for seeds in [tensor_file]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=SEEDS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[arguments.fuzzer]()):
        (arguments.folder / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
