#!/usr/bin/env python3
"""Fit classical models, convert them as their libraries do, and run them beside ONNX Runtime.

Exits 1 if any is refused or differs. Needs onnxruntime, scikit-learn, skl2onnx, onnxmltools,
xgboost, lightgbm and the package `graft`.
"""

import sys
import warnings

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import (
    cluster,
    datasets,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import graft

SAMPLES, CLASSES = datasets.load_wine(return_X_y=True)
SAMPLES = preprocessing.scale(SAMPLES).astype(np.float32)
TARGETS = {
    "names": np.array(["red", "rosé", "white"])[CLASSES],
    "numbers": CLASSES,
    "two classes": CLASSES % 2,
}
CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(loss="log_loss"),
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(probability=True),
    svm.NuSVC(kernel="poly", probability=True),
    tree.DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(20),
    ensemble.ExtraTreesClassifier(20),
    ensemble.GradientBoostingClassifier(n_estimators=20),
    ensemble.AdaBoostClassifier(n_estimators=5),
    ensemble.BaggingClassifier(n_estimators=3),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier(max_iter=20),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    CalibratedClassifierCV(svm.LinearSVC()),
    OneVsRestClassifier(linear_model.LogisticRegression()),
    make_pipeline(
        impute.SimpleImputer(),
        preprocessing.StandardScaler(),
        decomposition.PCA(5),
        linear_model.LogisticRegression(),
    ),
]
OTHERS = [
    linear_model.LinearRegression(),
    svm.SVR(),
    svm.SVR(kernel="sigmoid"),
    svm.OneClassSVM(),
    ensemble.RandomForestRegressor(20),
    ensemble.GradientBoostingRegressor(),
    ensemble.IsolationForest(n_estimators=5),
    neighbors.KNeighborsRegressor(),
    gaussian_process.GaussianProcessRegressor(alpha=0.1),
    cluster.KMeans(3),
    mixture.GaussianMixture(3),
    feature_selection.SelectKBest(k=4),
    preprocessing.Binarizer(),
    preprocessing.KBinsDiscretizer(encode="onehot-dense"),
    preprocessing.MinMaxScaler(),
    preprocessing.Normalizer(),
    preprocessing.PolynomialFeatures(),
    make_pipeline(preprocessing.Binarizer(), preprocessing.OneHotEncoder(sparse_output=False)),
    make_pipeline(preprocessing.Binarizer(), preprocessing.OrdinalEncoder()),
]
BOOSTERS = [
    (onnxmltools.convert_xgboost, xgboost.XGBClassifier()),
    (onnxmltools.convert_xgboost, xgboost.XGBRegressor()),
    (onnxmltools.convert_lightgbm, lightgbm.LGBMClassifier(verbose=-1)),
    (onnxmltools.convert_lightgbm, lightgbm.LGBMRegressor(verbose=-1)),
]


def agree(actual, expected):
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(agree, actual, expected))
        )
    if isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(
            abs(actual[key] - value) < 1e-4 for key, value in expected.items()
        )
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, 0, 1e-4 * abs(expected).max(initial=1))


def fault_of(model, rows):
    content = model.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # With more, a forest's tied votes go either way.
    theirs = onnxruntime.InferenceSession(content, options)
    try:
        ours = graft.InferenceSession(content)
        for count in 1, len(rows):
            feeds = {"X": rows[:count]}
            if not agree(ours.run(None, feeds), theirs.run(None, feeds)):
                return f"differs on {count} rows"
    except graft.Error as error:
        return str(error)
    return None


def cases():
    random = np.random.default_rng(0)
    rows = SAMPLES + random.normal(0, 0.5, SAMPLES.shape).astype(np.float32)
    with_gaps = np.where(random.random(rows.shape) < 0.1, np.nan, rows)
    opsets = {"": 18, "ai.onnx.ml": 3}
    for model in CLASSIFIERS:
        for kind, target in TARGETS.items():
            yield (
                f"{model}, {kind}",
                to_onnx(model.fit(SAMPLES, target), rows, target_opset=opsets),
                rows,
            )
    for model in OTHERS:
        yield model, to_onnx(model.fit(SAMPLES, CLASSES), rows, target_opset=opsets), rows
    types = [("X", FloatTensorType([None, rows.shape[1]]))]
    for convert, model in BOOSTERS:
        for kind in "numbers", "two classes":
            fitted = clone(model).fit(with_gaps, TARGETS[kind])
            yield f"{type(model).__name__}, {kind}", convert(fitted, initial_types=types), with_gaps


def main():
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    faults = {" ".join(str(name).split()): fault_of(model, rows) for name, model, rows in cases()}
    for name, fault in faults.items():
        if fault:
            print(f"{name}: {fault}")
    agreed = list(faults.values()).count(None)
    print(f"{agreed} of {len(faults)} agree")
    return int(agreed < len(faults))


if __name__ == "__main__":
    sys.exit(main())
