"""What the tests in python/ and shipping/ share. CTest runs them, and names the build tree."""

import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent.parent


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
