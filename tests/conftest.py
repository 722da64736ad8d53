"""What the tests for pytest share. CTest runs them, and names the build tree."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).resolve().parent.parent
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def source():
    return SOURCE


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("GRAFT_BUILD", SOURCE / "build"))


@pytest.fixture(scope="session")
def demo():
    return SOURCE / "sdk/examples/demo"


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("GRAFT_PLUGIN_PATH", raising=False)


@pytest.fixture(scope="session")
def run():
    """Run a program, and check its exit code."""

    def run(*words, status=0, **options):
        words = [str(word) for word in words]
        done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
        assert done.returncode == status, f"{words}\n{done.stdout}{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def command(build, run):
    return lambda *words, **options: run(build / "bin/graft", *words, **options)


@pytest.fixture(scope="session")
def install(build, run, tmp_path_factory):
    def install(*flags):
        folder = tmp_path_factory.mktemp("prefix")
        run("cmake", "--install", build, "--prefix", folder / "first", *flags)
        return (folder / "first").rename(folder / "moved")

    return install


@pytest.fixture(scope="session")
def prefix(install):
    return install()


@pytest.fixture(scope="session")
def checked(command):
    """Check a plugin, and return what the checker says."""

    def checked(plugin, *flags, status=0):
        return json.loads(
            command("plugins", "check", plugin, "--json", *flags, status=status).stdout
        )

    return checked


@pytest.fixture(scope="session")
def matches_reference(command):
    """Run a model with the flags and `original` on reference, and return the first one's report."""

    def matches_reference(model, *flags, original=None, inputs=()):
        given = [word for path in inputs for word in ("--input", path)]
        command("run", model, *given, *flags, "--output-dir", "got", "--report", "report.json")
        plain = ["--target", "reference", "-O0", "--output-dir", "right"]
        command("run", original or model, *given, *plain)
        outputs = list(Path("right").iterdir())
        assert outputs
        for path in outputs:
            right = np.load(path)
            got = np.load(Path("got") / path.name)
            np.testing.assert_allclose(got, right, 0, 1e-5 * abs(right).max(), strict=True)
        return json.loads(Path("report.json").read_text())

    return matches_reference
