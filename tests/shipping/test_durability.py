"""What artifacts and the cache survive."""

import base64
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

LENGTH = 250_000


def write_model(value):
    """A model with a megabyte of weights, all of which show in its output."""
    weights = base64.b64encode((np.arange(LENGTH, dtype="f4") + value).tobytes()).decode()
    Path(f"{value}.txt").write_text(f"""graft 1
        input %x: f32[1]
        const %w: f32[{LENGTH}] = base64 "{weights}"
        %y = mul(%x, %w)
        output y = %y
        """)
    np.save("x.npy", np.ones(1, "f4"))
    return f"{value}.txt"


def check_output(folder, value):
    np.testing.assert_array_equal(np.load(f"{folder}/output_0.npy"), np.arange(LENGTH) + value)


@pytest.fixture
def check(command):
    """Run a model, and tell whether it came from the cache."""

    def check(model, value):
        done = command("run", model, "-i", "x.npy", "--output-dir", "out", "-v")
        check_output("out", value)
        return "comes from the cache" in done.stderr

    return check


@pytest.fixture(scope="module")
def failing_disk(run, tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "failing_disk.so"
    run("cc", "-shared", "-fPIC", Path(__file__).with_name("failing_disk.c"), "-o", library)
    return lambda fault: os.environ | {"LD_PRELOAD": str(library), "FAULT": fault}


@pytest.mark.parametrize(("fault", "status"), [("full", 1), ("kill", -signal.SIGKILL)])
def test_a_failed_write_keeps_the_old_artifact(command, check, failing_disk, fault, status):
    command("compile", write_model(1), "-o", "m.graft")
    words = ["compile", write_model(2), "-o", "m.graft", "--no-cache"]
    done = command(*words, env=failing_disk(fault), status=status)
    assert fault == "kill" or "No space left on device" in done.stderr
    check("m.graft", 1)
    assert sum(path.stat().st_size for path in Path().glob(".graft-*")) == 0


@pytest.mark.parametrize(("fault", "status"), [("full", 0), ("kill", -signal.SIGKILL)])
def test_a_failed_write_keeps_the_cache_whole(command, check, failing_disk, fault, status):
    assert not check(write_model(1), 1)
    entries = set(Path("cache/graft").iterdir())
    done = command("run", write_model(2), "-i", "x.npy", env=failing_disk(fault), status=status)
    assert fault == "kill" or "is not cached" in done.stderr
    assert set(Path("cache/graft").iterdir()) == entries
    assert [check("1.txt", 1), check("2.txt", 2), check("2.txt", 2)] == [True, False, True]


def test_processes_share_a_cache_even_while_they_evict_each_others_entries(build, check):
    values = [1, 1, 2, 2, 3, 3, 1, 2]
    models = {value: write_model(value) for value in values}
    flags = ["-i", "x.npy", "--config", "cache.limit_mb=2", "--output-dir"]
    processes = [
        subprocess.Popen([build / "bin/graft", "run", models[value], *flags, f"out{i}"])
        for i, value in enumerate(values)
    ]
    assert [process.wait() for process in processes] == [0] * len(values)
    for i, value in enumerate(values):
        check_output(f"out{i}", value)
    assert any(check(model, value) for value, model in models.items())


@pytest.mark.parametrize(
    ("damage", "status", "cause"),
    [
        (lambda b: b[:600_000] + bytes([b[600_000] ^ 1]) + b[600_001:], 4, "is damaged"),
        (lambda b: b[:-1], 4, "is cut short"),
        (lambda b: b[:8] + bytes([b[8] + 1]) + b[9:], 3, "has format version"),
    ],
)
def test_a_damaged_or_newer_artifact_is_refused_by_name(command, damage, status, cause):
    command("compile", write_model(1), "-o", "m.graft")
    Path("m.graft").write_bytes(damage(Path("m.graft").read_bytes()))
    done = command("run", "m.graft", "-i", "x.npy", status=status)
    assert f"m.graft: the artifact {cause}" in done.stderr
