"""Graft as a guest in a process, and on machines that are small, full or foreign."""

import json
import os
import platform
import resource
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

PRODUCT = "graft 1 input %x: f32[8, 8] %y = matmul(%x, %x) output y = %y"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it asks CPUID")


@pytest.fixture(autouse=True)
def _model(_own_folders):
    Path("model.txt").write_text(PRODUCT)


@pytest.fixture
def python(run):
    return lambda text: run(sys.executable, "-c", f"import graft, numpy, os, signal\n{text}").stdout


@pytest.fixture
def with_mounts(build, run):
    """Run the command after a script that mounts things for it alone."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this process may not mount")

    def with_mounts(script, *words, **options):
        shell = ["sh", "-ec", f'{script}\nexec "$@"', "sh"]
        return run(*unshare, *shell, build / "bin/graft", *words, **options)

    return with_mounts


def device_of_tuning(command, **options):
    """Return the fingerprint under which a tuning run files its records."""
    Path("tuning.db").unlink(missing_ok=True)
    command("tune", "model.txt", "--db", "tuning.db", "--trials", 1, **options)
    with sqlite3.connect("tuning.db") as database:
        return database.execute("SELECT device FROM tasks").fetchone()[0]


def test_a_model_keeps_its_code_after_descriptors_are_closed(python):
    assert python("""
def compiled(op):
    model = graft.compile(f"graft 1 input %x: f32[1] %y = {op}(%x) output y = %y".encode())
    return model, model(numpy.float32([4]))[0]
first, negated = compiled("neg")
os.closerange(3, 1024)
print(negated, compiled("sqrt")[1], end=" ")
with open("model.txt") as file:
    del first
    print(file.read(5))
""").split() == ["-4.0", "2.0", "graft"]


def test_a_compile_changes_no_signal_handler(python):
    before, after = python("""
import ctypes, threading
def handlers():
    action = ctypes.create_string_buffer(256)
    for number in signal.valid_signals():
        ctypes.CDLL(None).sigaction(number, None, action)
        yield action.raw[:8].hex()
signal.signal(signal.SIGUSR1, print)
print(*handlers())
graft.compile("model.txt")(numpy.ones((8, 8), "f4"))
print(*handlers())
""").splitlines()
    assert before == after


def test_schedules_are_for_the_cpus_that_the_process_may_use(command):
    one = {min(os.sched_getaffinity(0))}
    device = device_of_tuning(command, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert device.endswith("threads=1")


@pytest.mark.parametrize(
    ("membership", "mount", "quota"),
    [
        ("0::/outer/inner", "cgroup2 cgroup2 rw", {"cpu.max": "50000 100000"}),
        (
            "4:cpu,cpuacct:/outer/inner",
            "cgroup cgroup rw,cpu,cpuacct",
            {"cpu.cfs_quota_us": "50000", "cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_the_quota_of_an_enclosing_control_group_counts(
    membership, mount, quota, with_mounts, command
):
    Path("groups/outer/inner").mkdir(parents=True)
    for name, text in quota.items():
        Path("groups/outer", name).write_text(text)
    Path("cgroup").write_text(f"{membership}\n")
    Path("mountinfo").write_text(f"30 20 0:26 / {Path.cwd()}/groups rw shared:4 - {mount}\n")
    script = "for file in cgroup mountinfo; do mount --bind $file /proc/$$/$file; done"
    tasks = ["tasks", "model.txt", "--json"]
    by_threads = [command(*tasks, "--threads", count).stdout for count in (1, 2)]
    assert with_mounts(script, *tasks).stdout == by_threads[0] != by_threads[1]


@on_x86
def test_one_machine_has_one_fingerprint_whichever_core_asks(command, run):
    Path("core.c").write_text("""#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <unistd.h>
        long sysconf(int name) {
          long (*next)(int) = dlsym(RTLD_NEXT, "sysconf");
          return name == _SC_LEVEL2_CACHE_SIZE ? 3 << 20 : next(name);
        }""")
    run("cc", "-shared", "-fPIC", "core.c", "-o", "core.so")
    on_another_core = os.environ | {"LD_PRELOAD": str(Path("core.so").resolve())}
    assert device_of_tuning(command, env=on_another_core) == device_of_tuning(command)


@pytest.fixture
def library(command, run):
    """Build a program that prints what an exported library's two functions return."""
    command("export", "model.txt", "-o", ".", "--cpu", "x86-64-v3")
    Path("main.c").write_text("""#include <stdio.h>
        #include "model.h"
        static float x[64], y[64];
        static char workspace[MODEL_WORKSPACE_BYTES(1)];
        int main(void) {
          printf("%d ", model_is_supported());
          printf("%d", model_run(x, y, workspace, sizeof workspace, 1));
        }""")
    run("cc", "main.c", "libmodel.a", "-lm", "-pthread", "-o", "main")
    return "./main"


@on_x86
@pytest.mark.parametrize(
    ("processor", "answers"),
    [("Nehalem", "0 3"), ("Haswell,-xsave", "0 3"), ("Haswell", "1 0"), ("Dhyana", "1 0")],
)
def test_an_exported_library_asks_the_processor(processor, answers, library, run):
    assert run("qemu-x86_64", "-cpu", processor, library).stdout == answers


@on_x86
def test_an_artifact_runs_on_any_makers_processor(command, build, run):
    command("compile", "model.txt", "-o", "model.graft", "--cpu", "x86-64-v3")
    bench = [build / "bin/graft", "bench", "model.graft", "--runs", 1, "--warmup", 0]
    run("qemu-x86_64", "-cpu", "Dhyana", *bench)
    assert "avx2" in run("qemu-x86_64", "-cpu", "Nehalem", *bench, status=3).stderr


@pytest.mark.parametrize(
    "triple",
    [
        "aarch64-linux-android",
        "aarch64-linux-android29",
        "x86_64-alpine-linux-musl",
        "x86_64-linux-uclibc",
    ],
)
@pytest.mark.parametrize("verb", ["export", "compile"])
def test_a_system_without_glibc_is_refused(verb, triple, command):
    assert (
        triple in command(verb, "model.txt", "-o", "out.graft", "--triple", triple, status=2).stderr
    )
    assert not Path("out.graft").exists()


FULL = """mkdir -p full; mount -t tmpfs -o size=4k none full
head -c 4096 /dev/zero >full/all; export TMPDIR=full"""


def test_compiling_and_tuning_need_no_temporary_folder(with_mounts):
    with_mounts(FULL, "compile", "model.txt", "-o", "model.graft", "--report", "report.json")
    assert [
        part["backend"] for part in json.loads(Path("report.json").read_text())["partitions"]
    ] == ["cpu"]
    done = with_mounts(FULL, "tune", "model.txt", "--db", "tuning.db", "--trials", 2, "--json")
    assert not any(json.loads(done.stdout)["errors"].values())


def test_a_plugins_failure_on_a_full_disk_is_the_machines(with_mounts, build_pass):
    Path("model.txt").write_text(
        "graft 1 input %x: f32[1] const %w: f32[1] = [3] %y = mul(%x, %w) output y = %y"
    )
    plugin = build_pass("return GRAFT_BUILD_ERROR")
    words = ["compile", "model.txt", "-o", "model.graft", "--plugin", plugin]
    assert "run out of room in full" in with_mounts(FULL, *words, status=1).stderr
    assert not Path("model.graft").exists()


def test_a_lack_of_descriptors_never_gives_a_slower_artifact(build):
    codes = set()
    for limit in range(4, 24):
        Path("model.graft").write_text("the old one")
        done = subprocess.run(
            [build / "bin/graft", "compile", "model.txt", "-o", "model.graft", "--no-cache"],
            capture_output=True,
            check=False,
            preexec_fn=lambda limit=limit: resource.setrlimit(
                resource.RLIMIT_NOFILE, (limit, limit)
            ),
        )
        codes.add(done.returncode)
        if done.returncode == 0:
            assert b"reference" not in done.stderr, limit
        else:
            assert Path("model.graft").read_text() == "the old one"
    assert {0, 1} <= codes
