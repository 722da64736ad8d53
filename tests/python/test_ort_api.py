"""One program gives the same on Graft's interface as on ONNX Runtime's."""

import copy
import inspect
import json
import pickle
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_text import assert_same, normal, parse

import graft

TWO = """(float[n, 2] x) => (float[n, 2] twice, float[n, 2] less) {
    [twice] twice = Add(x, x) [less] less = Sub(x, w) }"""
ENDLESS = """(int64 n, float[2] x) => (float[2] y) { y = Loop(n, "", x) <body =
    step (int64 i, bool on, float[2] a) => (bool more, float[2] b) {
        more = Identity(on) b = Sin(a) }> }"""
X, W = normal(3, 2), normal(2)


@pytest.fixture(params=[graft, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


def two_outputs():
    return parse(TWO, w=W).SerializeToString()


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("SessionOptions", "clear_ep_context_data_read_func set_ep_context_data_read_func"),
        ("RunOptions", ""),
        ("IOBinding", ""),
        ("ModelMetadata", ""),
        ("OrtValue", "as_sparse_tensor ort_value_from_sparse_tensor"),
        (
            "InferenceSession",
            "create_ortvalue_from_shape_and_type get_input_epdevices release_captured_graph "
            "get_provider_graph_assignment_info run_with_ortvaluevector",
        ),
    ],
)
def test_a_class_has_the_names_of_onnx_runtimes(name, left_out):
    ours = getattr(graft, name)
    is_plain = name in ("SessionOptions", "RunOptions", "ModelMetadata")
    missing = public_names(getattr(onnxruntime, name)) - public_names(ours() if is_plain else ours)
    assert missing == set(left_out.split())


def test_enums_and_default_options_have_its_values():
    for name, ours in inspect.getmembers(graft, lambda one: hasattr(one, "__members__")):
        theirs = getattr(onnxruntime, name).__members__
        assert dict(ours.__members__) == {key: int(value) for key, value in theirs.items()}
    for name, value in graft.SessionOptions.attributes_of(graft.SessionOptions()).items():
        theirs = getattr(onnxruntime.SessionOptions(), name)
        assert getattr(theirs, "value", theirs) == value
    assert (
        pickle.loads(pickle.dumps(copy.deepcopy(graft.SessionOptions(3)))).intra_op_num_threads == 3
    )


def test_metadata(ort):
    model = parse(TWO, w=W)
    assert ort.InferenceSession(model.SerializeToString()).get_modelmeta().version == 2**63 - 1
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "about", "more"
    onnx.helper.set_model_props(model, {"character": "é\n字", "empty": ""})
    onnx.save(model, "model.onnx")
    session = ort.InferenceSession(Path("model.onnx"))
    Path("model.onnx").unlink()
    meta = session.get_modelmeta()
    assert meta.custom_metadata_map == {"character": "é\n字", "empty": ""}
    assert (meta.producer_name, meta.domain, meta.version) == ("maker", "org.example", 7)
    assert (meta.graph_name, meta.description, meta.graph_description) == ("model", "about", "more")


def test_values_share_their_arrays_memory(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 2], "tensor(float)", 1)
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (x.ctypes.data, 24)
    value.update_inplace(2 * X)
    assert_same([x, np.from_dlpack(value), np.asarray(value)], [2 * X] * 3)
    session = ort.InferenceSession(two_outputs())
    assert_same(session.run(["twice"], {"x": value}), [4 * X])
    assert_same(session.run_with_ort_values(["less"], {"x": value})[0].numpy(), 2 * X - W)
    assert ort.OrtValue.ortvalue_from_shape_and_type([2], 7).data_type() == "tensor(int64)"


def test_a_binding_writes_to_buffers_and_reads_them_at_each_run(ort):
    session, x, less = ort.InferenceSession(two_outputs()), X.copy(), np.empty_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("less", "cpu", 0, np.float32, less.shape, less.ctypes.data)
    binding.bind_output("twice")
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert_same([less, *binding.copy_outputs_to_cpu()], [x - W, x - W, 2 * x])
    assert binding.get_outputs()[0].data_ptr() == less.ctypes.data
    binding.bind_cpu_input("x", normal(4, 2))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_terminate_ends_a_run_from_another_thread(ort):
    session, options = ort.InferenceSession(parse(ENDLESS).SerializeToString()), ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(Exception, match=r"terminate|cancelled") as raised:
        session.run(None, {"n": np.array(2**60), "x": W}, options)
    assert raised.type.__name__ == "Fail"
    options.terminate = False
    assert_same(session.run(None, {"n": np.array(1), "x": W}, options), [np.sin(W)])


def test_run_async_calls_back_with_outputs_or_a_message(ort):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(two_outputs(), options)
    session.run_async(["twice"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    outputs, *rest = answers.get(timeout=30)
    assert_same(outputs, [2 * X])
    assert rest == ["mine", ""]
    session.run_async(["twice"], {"x": normal(3, 5)}, lambda *answer: answers.put(answer), None)
    assert "x" in answers.get(timeout=30)[2]


def test_a_profile_has_the_runs_and_their_kernels(ort):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, "mine"
    session = ort.InferenceSession(two_outputs(), options)
    for _ in range(3):
        session.run(None, {"x": X})
    path = session.end_profiling()
    assert path.startswith("mine_")
    events = json.loads(Path(path).read_text())
    assert sum(event["name"] == "model_run" for event in events) == 3
    kernels = [event for event in events if event["name"].endswith("_kernel_time")]
    assert {one["name"] for one in kernels} == {"twice_kernel_time", "less_kernel_time"}
    assert all(
        one["cat"] == "Node" and one["dur"] >= 0 and one["args"]["op_name"] for one in kernels
    )
    assert ort.InferenceSession(two_outputs()).end_profiling() == ""


def test_dimensions_are_fixed_by_name_or_denotation(ort):
    model = parse("(float[n, ?, w] x) => (y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_denotation("data_channel", 3)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2, 3, "w"]


@pytest.mark.parametrize("way", ["memory", "folder"])
def test_a_model_from_memory_is_given_its_external_data(ort, way):
    Path("there").mkdir()
    saving = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(parse(TWO, w=W), "there/model.onnx", **saving)
    options, data = ort.SessionOptions(), Path("there/w.bin").read_bytes()
    if way == "memory":
        options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    else:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", "there"
        )
    session = ort.InferenceSession(Path("there/model.onnx").read_bytes(), options)
    assert_same(session.run(["less"], {"x": X}), [X - W])


def test_the_optimised_model_can_be_loaded(ort):
    options = ort.SessionOptions()
    options.optimized_model_filepath = "later.onnx"
    ort.InferenceSession(two_outputs(), options)
    assert_same(ort.InferenceSession("later.onnx").run(["less"], {"x": X}), [X - W])


def test_failures_have_its_classes(ort):
    session = ort.InferenceSession(two_outputs())
    for name, fail in [
        ("NoSuchFile", lambda: ort.InferenceSession("absent.onnx")),
        ("InvalidProtobuf", lambda: ort.InferenceSession(b"no model")),
        ("InvalidArgument", lambda: session.run(None, {"x": X.astype("f8")})),
        ("InvalidArgument", lambda: session.run(None, {"x": normal(3, 5)})),
        ("InvalidArgument", lambda: session.run(["thrice"], {"x": X})),
    ]:
        with pytest.raises(getattr(onnxruntime.capi.onnxruntime_pybind11_state, name)) as raised:
            fail()
        assert isinstance(raised.value, graft.Error) == (ort is graft)
        if ort is graft:
            assert isinstance(pickle.loads(pickle.dumps(raised.value)), getattr(graft, name))
    with pytest.raises(ValueError, match="missing"):
        session.run(None, {})


def test_what_would_change_results_is_refused(monkeypatch):
    options = graft.SessionOptions()
    options.add_initializer("w", graft.OrtValue.ortvalue_from_numpy(-W))
    with pytest.raises(graft.UnsupportedError, match="add_initializer"):
        graft.InferenceSession(two_outputs(), options)
    monkeypatch.setattr("graft._ort.functions.seed", None)
    graft.set_seed(1)
    graft.InferenceSession(parse("(float[2] x) => (y) { y = RandomNormalLike <seed = 1.0> (x) }"))
    with pytest.raises(graft.UnsupportedError, match="set_seed"):
        graft.InferenceSession(parse("(float[2] x) => (y) { y = RandomNormalLike(x) }"))


def test_lent_data_is_checked():
    saving = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(parse(TWO, w=W), "model.onnx", **saving)
    options = graft.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["w.bin"], [bytes(8)], [5])
    with pytest.raises(graft.InvalidInputError, match="has 5 bytes, too few"):
        graft.InferenceSession(Path("model.onnx").read_bytes(), options)
    Path("inner").mkdir()
    Path("inner/w.bin").symlink_to("../w.bin")
    options = graft.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", "inner"
    )
    with pytest.raises(graft.InvalidInputError, match="is no file in inner"):
        graft.InferenceSession(Path("model.onnx").read_bytes(), options)
