import concurrent.futures
import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import graft

SUM = b"""graft 1
input %x: f32[2, 3]
input %y: f32[3]
%sum = add(%x, %y)
%negated = neg(%y)
output sum = %sum
output negated = %negated
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = np.float32([10, 20, 30])

SQUARE = b"graft 1\ninput %x: f32[128, 128]\n%y = matmul(%x, %x)\noutput y = %y\n"
OPEN = b"graft 1\nsymbol n: 0..99\ninput %x: f32[n, 2]\n%y = neg(%x)\noutput y = %y\n"


def chain(length):
    """A model that keeps the reference backend busy."""
    nodes = "".join(f"%x{i + 1} = matmul(%x{i}, %x0)\n" for i in range(length))
    return f"graft 1\ninput %x0: f32[512, 512]\n{nodes}output y = %x{length}\n".encode()


@pytest.fixture(scope="module")
def model():
    with graft.PassContext(config={"cache": False, "fallback": False}):
        return graft.compile(SUM)


def test_inputs_bind_by_position_or_by_name(model):
    for outputs in (model(X, Y), model(X, y=Y), model.run({"y": Y, "x": X})):
        np.testing.assert_array_equal(outputs[0], X + Y)
        np.testing.assert_array_equal(outputs[1], -Y)
    assert model.inputs[0] == graft.Port("x", np.dtype("float32"), (2, 3))
    assert [port.name for port in model.outputs] == ["sum", "negated"]


def test_a_path_a_proto_and_an_artifact_agree(demo):
    from_path = graft.compile(demo / "shapes.onnx", target="reference")
    image = np.random.default_rng(0).random(from_path.inputs[0].shape, np.float32)
    graft.save(graft.compile(onnx.load(demo / "shapes.onnx")), "é.graft")
    np.testing.assert_allclose(graft.load("é.graft")(image), from_path(image), atol=1e-4)
    with pytest.raises(graft.InvalidInputError, match=r"shapes\.onnx: it is no artifact"):
        graft.load(demo / "shapes.onnx")


def test_strided_misaligned_and_listed_inputs_give_the_same(model):
    misaligned = np.frombuffer(b"\0" + Y.tobytes(), np.float32, offset=1)
    np.testing.assert_array_equal(model(np.asfortranarray(X), misaligned)[0], X + Y)
    np.testing.assert_array_equal(model(X.tolist(), [10, 20, 30])[0], X + Y)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_dense_inputs_are_not_copied(wrap):
    model = graft.compile(b"graft 1\ninput %x: u8[4000000]\noutput y = %x\n")
    x = np.full(4_000_000, 7, np.uint8)
    tracemalloc.start()
    y = model(wrap(x))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000
    np.testing.assert_array_equal(np.from_dlpack(y), x)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bool", bool), ("i8", "i1"), ("u64", "u8"), ("f16", "f2"), ("bf16", ml_dtypes.bfloat16)],
)
@pytest.mark.parametrize("shape", [[], [3], [0, 2]])
def test_element_types_and_ranks_round_trip(name, dtype, shape):
    x = np.ones(shape, dtype)
    y = graft.compile(f"graft 1\ninput %x: {name}{shape}\noutput y = %x\n".encode())(x)
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


def test_outputs_outlive_later_runs_and_the_model():
    model = graft.compile(SUM)
    first, _ = model(X, Y)
    model(X * 2, Y)
    del model
    gc.collect()
    first += 1
    np.testing.assert_array_equal(first, X + Y + 1)


def test_dimensions_stay_open_unless_they_are_fixed():
    model = graft.compile(OPEN)
    assert model.outputs[0].shape == ("n", 2)
    for rows in (0, 1, 5):
        np.testing.assert_array_equal(model(np.ones((rows, 2), "f4")), -np.ones((rows, 2)))
    assert graft.compile(OPEN, shapes={"n": 3}).outputs[0].shape == (3, 2)
    assert graft.compile(OPEN, inputs={"x": np.ones((4, 2), "f4")}).outputs[0].shape == (4, 2)
    with pytest.raises(graft.InvalidInputError, match="'n'"):
        graft.compile(OPEN, dims={"n": (1, 4)})(np.ones((5, 2), "f4"))


@pytest.mark.parametrize(
    ("inputs", "code", "cause"),
    [
        ({"x": X}, "invalid_usage", "input 'y' is missing"),
        ({"x": X, "y": Y, "z": Y}, "invalid_usage", "no input 'z'; it has 'x', 'y'"),
        ({"x": X, "y": Y.astype("f8")}, "invalid_input", "'y': .* takes float32, not float64"),
        ({"x": X, "y": Y.astype(">f4")}, "invalid_input", "takes float32, not >f4"),
        ({"x": X.T, "y": Y}, "invalid_input", r"'x'.*\[3, 2\]"),
    ],
)
def test_a_wrong_input_is_named(model, inputs, code, cause):
    with pytest.raises(graft.Error, match=cause) as raised:
        model.run(inputs)
    assert raised.value.code == code


def test_a_list_is_never_rounded_to_integers():
    model = graft.compile(b"graft 1\ninput %x: u8[1]\noutput y = %x\n")
    assert model([255]) == [255]
    for wrong in (256, 0.5, -1):
        with pytest.raises(graft.InvalidInputError, match="takes uint8"):
            model([wrong])


def test_an_error_has_the_hosts_code_and_survives_pickling():
    with pytest.raises(graft.InvalidInputError, match=r"missing\.onnx") as raised:
        graft.compile("missing.onnx")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.code, str(copy)) == (raised.type, "invalid_input", str(raised.value))
    with pytest.raises(graft.UsageError, match="did you mean 'cpu'"):
        graft.compile(SUM, target="cpuu")
    with pytest.raises(TypeError, match="'shape'"):
        graft.compile(SUM, shape={})


def test_threads_share_a_model():
    model = graft.compile(SQUARE, threads=2)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: model(np.full((128, 128), i, "f4")), range(100))
    assert all((result == 128 * i * i).all() for i, result in enumerate(results))


def test_a_run_releases_the_gil_and_yields_to_ctrl_c():
    model = graft.compile(chain(3000), target="reference")
    x = np.eye(512, dtype="f4")
    is_running = threading.Event()
    interrupter = threading.Thread(
        target=lambda: is_running.wait() and os.kill(os.getpid(), signal.SIGINT)
    )
    interrupter.start()
    # With so long an interval, the other thread gets the GIL only if the run gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with pytest.raises(KeyboardInterrupt) as raised:
            is_running.set()
            model(x)
    finally:
        sys.setswitchinterval(interval)
    interrupter.join()
    assert raised.traceback[-1].name == "_run"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_loaded_model_works_after_fork():
    model = graft.compile(SQUARE, threads=2)
    x = np.ones((128, 128), "f4")
    model(x)
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(60)
            status = 0 if (model(x * 2) == 512).all() else 2
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert (model(x) == 128).all()


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def usage():
    """Measure what is held. Resident memory would also move with the kernel's huge pages."""
    gc.collect()
    sys._clear_type_cache()  # It holds on to a few thousand names.
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    counts = mallinfo2().counts
    return {
        "allocated KiB": (counts[4] + counts[7]) // 1024,
        "Python objects": sys.getallocatedblocks(),
        "mappings": Path("/proc/self/maps").read_text().count("\n"),
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
    }


def assert_flat(action, count):
    for _ in range(count // 10):
        action()
    before = usage()
    for _ in range(count):
        action()
    growth = {name: amount - before[name] for name, amount in usage().items()}
    assert max(growth.values()) < 100, growth


def test_memory_is_flat_over_100000_inferences(model):
    assert_flat(lambda: model(X, Y), 100_000)


def test_memory_is_flat_over_200_compiles():
    with graft.PassContext(config={"cache": False}):
        assert_flat(lambda: graft.compile(SUM)(X, Y), 200)


@pytest.mark.parametrize(
    ("content", "meaning"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"PK\3\4" + bytes(26) + b"archive/data.pkl", "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0a", "PyTorch checkpoint"),
        (b"\x08" + bytes(7) + b'{"a": 1}', "safetensors"),
    ],
)
def test_a_file_that_is_taken_for_a_model_is_named_for_what_it_is(content, meaning):
    with pytest.raises(graft.InvalidInputError, match=meaning):
        graft.compile(content)
