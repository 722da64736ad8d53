from pathlib import Path

import pytest


@pytest.fixture
def build_pass(source, run):
    """Build pass.c as plugins/meddler.so, and install it by renaming."""

    def build_pass(action, *flags):
        Path("plugins").mkdir(exist_ok=True)
        compiler = ["cc", "-shared", "-fPIC", "-I", source / "sdk/include", f"-DACTION={action}"]
        run(*compiler, Path(__file__).with_name("pass.c"), *flags, "-o", "new.so")
        return Path("new.so").replace("plugins/meddler.so")

    return build_pass
