"""The manual's commands and Python examples run as they are written, on small stand-in models.

A block after `<!-- not run: REASON -->` is left out, and so are commands that name a server, or
that fetch or build Graft itself.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

SOURCE = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CHECKED = re.compile(r"(\w+=\S* )*(graft|cc|c\+\+|cmake --install|\./classify) ")

IMAGE_MODEL = """
    f (float[1, 3, 32, 32] image) => (float[1, 5] scores) <int64[4] shape = {5, 3, 3, 3}> {
      weights = ConstantOfShape<value = float[1] {0.5}>(shape)
      features = Conv(image, weights)
      pooled = GlobalAveragePool(features)
      scores = Flatten(pooled)
    }
"""
TEXT_MODEL = """
    f (int64[batch_size, sequence_length] input_ids,
       int64[batch_size, sequence_length] attention_mask) => (int64[?, ?] y) {
      y = Mul(input_ids, attention_mask)
    }
"""


def blocks_of(page):
    found = BLOCK.findall(page.read_text())
    return [(language, text) for is_left_out, language, text in found if not is_left_out]


def commands_of(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [line for line in lines if CHECKED.match(line) and not re.search("--server|://", line)]


def has_examples(page):
    return any(
        language == "python" or (language == "sh" and commands_of(text))
        for language, text in blocks_of(page)
    )


# tests/vendor follows the guides for plugin authors.
PAGES = [
    page
    for page in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
    if has_examples(page) and not page.name.startswith("writing-")
]


def provide_files(text, demo):
    """Make the files that the text names and takes for granted."""
    for name in re.findall(r"[\w-]+\.(?:onnx|npy|npz|png|jpg|txt|db)\b", text):
        is_text = re.search("bert|minilm|ids|mask", name)
        if Path(name).exists():
            continue
        if name.endswith(".onnx"):
            header = '<ir_version: 8, opset_import: ["" : 17]>'
            onnx.save(
                onnx.parser.parse_model(header + (TEXT_MODEL if is_text else IMAGE_MODEL)), name
            )
        elif name.endswith(".npy"):
            np.save(name, np.ones((1, 8), "i8") if is_text else np.ones((1, 3, 32, 32), "f4"))
        elif name.endswith(".npz"):
            np.savez(name, input_ids=np.ones((1, 8), "i8"), attention_mask=np.ones((1, 8), "i8"))
        elif name.endswith(".db"):
            if earlier := next(Path().glob("*.db"), None):
                shutil.copy(earlier, name)
        else:
            shutil.copy(demo / ("labels.txt" if name.endswith(".txt") else "sample.png"), name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of(page, build, demo, run):
    Path("build").symlink_to(build)
    Path("sdk").symlink_to(SOURCE / "sdk")
    environment = os.environ | {
        "PATH": f"{build}/bin:{os.environ['PATH']}",
        "HOME": str(Path.cwd()),
    }
    program = script = ""
    for language, text in blocks_of(page):
        if language in ("c", "cpp"):
            program = text
        elif language == "python":
            script += text
        for command in commands_of(text) if language == "sh" else []:
            provide_files(command, demo)
            for name in re.findall(r" (\w+\.c(?:pp)?)\b", command):
                Path(name).write_text(program)
            brief = re.sub(r"--(seconds|trials) \d+", "--trials 1", command)
            run("bash", "-o", "pipefail", "-c", brief, env=environment)
    if script:
        provide_files(script, demo)
        run(sys.executable, "-c", script)
