"""The domain ai.onnx.ml, and the types that only a port's meaning has."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_text import assert_follows_standard, assert_same, normal, parse

import graft


def with_node(operator, outputs, features, **attributes):
    model = parse(
        f"(float[n, {features}] x) => ({outputs}) {{ {outputs} = ai.onnx.ml.{operator}(x) }}"
    )
    model.graph.node[0].attribute.extend(
        onnx.helper.make_attribute(name, np.asarray(value).tolist())
        for name, value in attributes.items()
    )
    return model


@pytest.mark.parametrize("combine", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_trees_follow_each_comparison_and_the_way_of_missing_values(combine):
    random = np.random.default_rng(0)
    numbers, trees = np.tile(np.arange(15), 9), np.repeat(np.arange(9), 15)
    is_leaf = numbers >= 7
    modes = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ")]
    model = with_node(
        "TreeEnsembleRegressor",
        "y",
        4,
        n_targets=1,
        aggregate_function=combine,
        post_transform="NONE",
        nodes_treeids=trees,
        nodes_nodeids=numbers,
        nodes_featureids=random.integers(0, 4, numbers.size),
        nodes_values=np.round(normal(numbers.size)),
        nodes_modes=np.where(is_leaf, "LEAF", random.choice(modes, numbers.size)),
        nodes_missing_value_tracks_true=random.integers(0, 2, numbers.size),
        nodes_truenodeids=(2 * numbers + 1) * ~is_leaf,
        nodes_falsenodeids=(2 * numbers + 2) * ~is_leaf,
        target_treeids=trees[is_leaf],
        target_nodeids=numbers[is_leaf],
        target_ids=0 * trees[is_leaf],
        target_weights=normal(72),
    )
    x = random.choice(np.float32([-1, -0.0, 0, 0.5, 1, np.nan, np.inf, -np.inf]), (70, 4))
    assert_follows_standard(model, [x], [x[:1]])


def test_a_tree_with_a_cycle_is_refused():
    model = with_node(
        "TreeEnsembleRegressor",
        "y",
        1,
        n_targets=1,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0, 0, 0],
        nodes_values=[0.0, 0, 0],
        nodes_modes=["BRANCH_LT", "BRANCH_LT", "LEAF"],
        nodes_truenodeids=[1, 1, 0],
        nodes_falsenodeids=[2, 2, 0],
        target_treeids=[0],
        target_nodeids=[2],
        target_ids=[0],
        target_weights=[1.0],
    )
    with pytest.raises(graft.Error, match="cycle"):
        graft.compile(model)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Scaler", {"offset": normal(3), "scale": [2.0]}),
        ("Normalizer", {"norm": "L1"}),
        ("Binarizer", {"threshold": 0.25}),
        ("LinearRegressor", {"coefficients": normal(6), "intercepts": normal(2), "targets": 2}),
        (
            "SVMRegressor",
            {
                "coefficients": normal(2),
                "support_vectors": normal(6),
                "n_supports": 2,
                "rho": [0.5],
                "kernel_type": "RBF",
                "kernel_params": [0.3, 0, 3],
            },
        ),
    ],
)
def test_a_numeric_operator_follows_the_standard(operator, attributes):
    assert_follows_standard(
        with_node(operator, "y", 3, **attributes), [normal(1, 3)], [normal(20, 3)]
    )


def test_string_labels_and_maps_survive_an_artifact():
    model = parse("""(float[n, 2] x) => (label, chances) {
      label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings=["a", "b'\\"", "ç"],
          coefficients=[1.0, 0.0, 0.0, 1.0, -1.0, -1.0], intercepts=[0.0, 0.0, 0.0],
          post_transform="SOFTMAX">(x)
      chances = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b'\\"", "ç"]>(scores) }""")
    feeds = {"x": np.float32([[0, 50], [-50, -50]])}
    graft.compile(model).save("model.graft")
    for labels, chances in (
        graft.InferenceSession(model).run(None, feeds),
        graft.load("model.graft").run(feeds),
    ):
        assert labels.tolist() == ["b'\"", "ç"]
        assert chances == [
            pytest.approx({"a": 0, "b'\"": 1, "ç": 0}),
            pytest.approx({"a": 0, "b'\"": 0, "ç": 1}),
        ]


def test_a_string_input_may_hold_words_that_the_model_lacks():
    model = parse(
        """(string[n] x) => (y) {
      y = ai.onnx.ml.LabelEncoder<keys_strings=["no", "yes"], values_int64s=[4, 5]>(x) }"""
    )
    assert_same(
        graft.InferenceSession(model).run(None, {"x": np.array(["yes", "perhaps", "no"])}),
        [np.array([5, -1, 4])],
    )


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("float8e4m3fn", ml_dtypes.float8_e4m3fn), ("float8e5m2fnuz", ml_dtypes.float8_e5m2fnuz)],
)
def test_every_8_bit_float_widens_and_comes_back(name, dtype):
    code = getattr(onnx.TensorProto, name.upper())
    model = parse(
        f"({name}[256] x) => (wide, back) {{ wide = Cast<to=1>(x)  back = Cast<to={code}>(wide) }}"
    )
    x = np.arange(256, dtype=np.uint8).view(dtype)
    wide, back = graft.InferenceSession(model).run(None, {"x": x})
    assert back.dtype == dtype
    np.testing.assert_array_equal([wide, back.astype(np.float32)], [x.astype(np.float32)] * 2)
