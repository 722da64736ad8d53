"""A state gives what the loop gives that feeds outputs back."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from backends import OPENCL, compiled
from decoder_graphs import POSITIONS, VOCABULARY, small_decoder
from onnx_text import assert_same, normal, parse

import graft

BACKENDS = [{}, {"target": "reference"}, OPENCL[0]]
STEPS = [5, 1, 1, 1, 9, 1, 70, 1, 1]
COUNTER = "(float[2] x, float[2] sum) => (y, next) { next = Add(sum, x) y = Neg(next) }"


@pytest.fixture(scope="module", params=BACKENDS, ids=str)
def decoder(request):
    return compiled(small_decoder(level=0), **request.param)


def conversation(seed, batch=1):
    random = np.random.default_rng(seed)
    return [
        {"ids": random.integers(0, VOCABULARY, (batch, n)), "mask": np.ones((batch, total), int)}
        for n, total in zip(STEPS, np.cumsum(STEPS), strict=True)
    ]


def plain_loop(model, turns):
    names = [port.name for port in model.inputs[2:]]
    caches = [np.zeros((len(turns[0]["ids"]), 2, 0, 16), "f4")] * len(names)
    all_logits = []
    for feeds in turns:
        logits, *caches = model.run(feeds | dict(zip(names, caches, strict=True)))
        all_logits.append(logits)
    return all_logits, dict(zip(names, caches, strict=True))


@pytest.mark.parametrize(("batch", "capacity"), [(1, None), (2, 7), (1, 0)])
def test_a_state_follows_the_plain_loop(decoder, batch, capacity):
    turns = conversation(0, batch)
    expected, caches = plain_loop(decoder, turns)
    state = decoder.new_state(batch=batch, capacity=capacity)
    assert_same([state.run(feeds)[0] for feeds in turns], expected)
    assert state.keys() == list(caches)
    for name, cache in caches.items():
        assert_same(state[name][:, :, : sum(STEPS)], cache)


def test_steps_give_what_one_prompt_gives(decoder):
    turns = conversation(0)
    whole = {"ids": np.hstack([feeds["ids"] for feeds in turns]), "mask": turns[-1]["mask"]}
    assert_same(np.hstack(plain_loop(decoder, turns)[0]), decoder.new_state().run(whole)[0])


def test_conversations_share_a_model(decoder):
    def talk(seed):
        state = decoder.new_state()
        return [state.run(feeds)[0] for feeds in conversation(seed)]

    with ThreadPoolExecutor(3) as pool:
        for seed, logits in enumerate(pool.map(talk, range(3))):
            assert_same(logits, plain_loop(decoder, conversation(seed))[0])


def test_a_run_that_fails_leaves_the_conversation_as_it_was(decoder):
    turns = conversation(0)
    state = decoder.new_state(capacity=POSITIONS + 9)
    for feeds, expected in zip(turns, plain_loop(decoder, turns)[0], strict=True):
        steps = feeds["ids"].shape[1]
        for mask in np.ones((1, POSITIONS + steps), int), np.zeros((1, steps + 1), int):
            with pytest.raises(graft.InvalidInputError):
                state.run(feeds | {"mask": mask})
        assert_same(state.run(feeds)[0], expected)


def test_a_shorter_mask_goes_back_in_the_conversation(decoder):
    turns = conversation(0)
    state = decoder.new_state()
    first = [state.run(feeds)[0] for feeds in turns]
    assert_same([state.run(feeds)[0] for feeds in turns[2:]], first[2:])


@pytest.mark.parametrize("settings", BACKENDS, ids=str)
def test_any_output_can_be_carried_and_outlives_the_model(settings):
    state = compiled(parse(COUNTER), **settings).new_state({"next": "sum"})
    gc.collect()
    x = normal(2)
    assert_same(state.run({"x": x}), [-x])
    assert_same(state.run({"x": x}), [-2 * x])
    state["sum"] = 5 * x
    assert_same(state.run({"x": x}), [-6 * x])
    assert_same(state["sum"], 6 * x)


@pytest.mark.parametrize("settings", BACKENDS, ids=str)
@pytest.mark.parametrize("second", ["Identity(a)", "Neg(a)", "Identity(c)", "Identity(x)"])
def test_tensors_may_pass_from_one_place_to_another(second, settings):
    text = f"(float[2] x, float[2] a, float[2] b) => (c, d) {{ c = Add(b, x) d = {second} }}"
    model = compiled(parse(text), **settings)
    state, x = model.new_state({"c": "a", "d": "b"}), normal(2)
    a = b = 0 * x
    for _ in range(4):
        a, b = model(x, a, b)
        assert state.run({"x": x}) == []
        assert_same([state["a"], state["b"]], [a, b])


def test_a_branch_may_give_the_next_state():
    text = """(bool up, float[2] a) => (b) { b = If(up) <
        then_branch = g () => (float[2] c) { c = Add(a, one) },
        else_branch = h () => (float[2] d) { d = Neg(a) }> }"""
    state = compiled(parse(text, one=np.float32(1))).new_state({"b": "a"})
    for up in True, True, False, True:
        state.run({"up": up})
    assert state["a"].tolist() == [-1, -1]


def test_a_session_finds_the_caches_by_their_usual_names():
    text = """(float[1, 1, n, 2] x, float[1, 1, p, 2] "past_key_values.0.key")
        => ("present.0.key") {
        "present.0.key" = Concat <axis = 2> ("past_key_values.0.key", x) }"""
    state, x = graft.InferenceSession(parse(text)).new_state(), normal(1, 1, 3, 2)
    for _ in range(3):
        state.run({"x": x})
    assert_same(state["past_key_values.0.key"], np.tile(x, (3, 1)))


def test_a_cache_whose_length_the_model_reads_has_no_spare_rows():
    source = small_decoder(layers=1)
    source.graph.node.append(onnx.helper.make_node("Shape", ["past_k0"], ["seen"]))
    source.graph.output.add(name="seen")
    state = compiled(source).new_state({f"present_{name}0": f"past_{name}0" for name in "kv"})
    assert [state.run(feeds)[1][2] for feeds in conversation(0)] == [0, *np.cumsum(STEPS[:-1])]


def test_misuse_is_named():
    text = "(float[2] x, float[3] sum) => (y, next) { next = Neg(sum) y = Neg(x) }"
    model = compiled(parse(text))
    state = model.new_state({"next": "sum"})
    for message, misuse in {
        "say which outputs": model.new_state,
        "no output 'z'": lambda: model.new_state({"z": "sum"}),
        "no input 'z'": lambda: model.new_state({"y": "z"}),
        "'y' does not fit input 'sum'": lambda: model.new_state({"y": "sum"}),
        "holds 'sum'": lambda: state.run({"x": normal(2), "sum": normal(3)}),
        "does not hold 'x'": lambda: state["x"],
    }.items():
        with pytest.raises(graft.UsageError, match=message):
            misuse()
    with pytest.raises(graft.InvalidInputError, match=r"input 'sum'.* f32\[3\]"):
        state["sum"] = normal(4)
