"""The tuner on the planner's own choices: plans, open dimensions, integers and a decoder."""

import sqlite3
from contextlib import closing

import numpy as np
import onnx
import pytest
from decoder_graphs import small_decoder
from onnx_text import assert_same, normal, parse
from quantized_graphs import quantized_model

import graft


def tuned(model, trials, **options):
    """Return the tasks that had trials, each of which was checked against `reference`."""
    config = {"tune.turn_ms": 0.0, "error.limit": 1, "error.on_limit": "abort", "cpu.lanes": 16}
    with graft.PassContext(config=config):
        summary = graft.tune(model, "tuning.db", trials=trials, strategy="grid", **options)
    return [task["name"] for task in summary["tasks"] if task["trials"]]


def convolution(dims):
    text = f"(float[{dims}] x) => (y) {{ y = Conv <pads = [1, 1, 1, 1]> (x, w) }}"
    return parse(text, w=normal(32, 32, 3, 3))


def test_a_chosen_plan_is_the_one_compiled(command):
    onnx.save(convolution("1, 32, 20, 20"), "model.onnx")
    assert tuned("model.onnx", 2)[0].startswith("algorithm of conv")

    def compile_with(knobs):
        with closing(sqlite3.connect("tuning.db")) as database, database:
            database.execute("DELETE FROM choices")
            database.execute("INSERT INTO choices VALUES (1, ?, 1)", [knobs])
        flags = ["--db", "tuning.db", "--config", "cpu.dump=plan", "--config", "cpu.lanes=16"]
        done = command("compile", "model.onnx", "-o", "model.graft", *flags)
        return done.stdout + done.stderr

    usual, direct = compile_with(""), compile_with('{"algorithm":"direct"}')
    assert ("winograd" in usual, "changes 0 of 2 tasks" in usual) == (True, True)
    assert ("winograd" in direct, "changes 1 of 2 tasks" in direct) == (False, True)


def test_open_dimensions_are_tuned_at_named_sizes_and_stay_open():
    model = convolution("n, 32, h, w")
    assert tuned(model, 12, at={"n": 1, "h": [6, 20], "w": [7, 20]})
    with graft.PassContext(config={"cpu.lanes": 16}):
        actual = graft.compile(model, database="tuning.db")
    for x in normal(1, 32, 6, 7), normal(2, 32, 31, 3):
        assert_same(actual(x), graft.compile(model, target="reference")(x))


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        ({"n": 1, "h": 4}, "name the sizes to tune at"),
        ({"n": 1, "h": 4, "wide": 4}, "open dimension 'wide'"),
        ({"n": 1, "h": [4, 5], "w": [4, 5, 6]}, "one for each case"),
        ({"n": [], "h": 4, "w": 4}, "one for each case"),
        ({"n": -1, "h": 4, "w": 4}, "'n'"),
    ],
)
def test_faulty_sizes_are_refused(at, cause):
    with pytest.raises(graft.Error, match=cause):
        tuned(convolution("n, 32, h, w"), 1, at=at)


def test_a_tuned_quantised_model_gives_the_same_integers():
    model, x = quantized_model(1, "qdq", ["conv", "depthwise"])
    assert any(name.startswith("multiplier of") for name in tuned(model, 10))
    with graft.PassContext(config={"cpu.lanes": 16}):
        actual = graft.compile(model, database="tuning.db")(x)
    np.testing.assert_array_equal(actual, graft.compile(model, target="reference")(x))


def test_a_decoder_is_tuned_at_a_step_of_its_own():
    step = {"ids": np.array([[3, 1, 4, 1, 5]]), "mask": np.ones((1, 8), "i8")}
    step |= {f"past_{name}0": normal(1, 2, 3, 16) for name in "kv"}
    names = tuned(small_decoder(layers=1), 8, inputs=step, at={"batch": 1})
    assert any("*u4" in name for name in names)
