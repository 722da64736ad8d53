// The domain ai.onnx.ml, added as any plugin can add one: an op with an expansion for each
// operator.
#include "forest.hpp"
#include "graft/pass.hpp"

namespace graft::ml {
namespace {

// An expansion holds only ops of the op set, so it takes a pass to bring in ml.walk_trees.
void tabulate_trees(Graph& graph, const Context& context) {
  for (const Node node : graph.nodes()) {
    const auto expand = node.is("ai.onnx.ml.TreeEnsemble")             ? tree_ensemble
                        : node.is("ai.onnx.ml.TreeEnsembleClassifier") ? tree_ensemble_classifier
                        : node.is("ai.onnx.ml.TreeEnsembleRegressor")  ? tree_ensemble_regressor
                                                                       : nullptr;
    if (!expand) continue;
    const Attributes attributes = node.attributes();
    std::vector<graft_attribute> borrowed;
    for (const Attribute& attribute : attributes) borrowed.push_back(attribute.to_c());
    const graft_value input = node.input(0).id();
    const graft_node_spec spec{sizeof spec, {}, &input, 1, borrowed.data(), borrowed.size()};
    const Values outputs = node.outputs();
    const Values results = expand(graph, Operands(graph.ref(), &spec), context);
    for (size_t i = 0; i < results.size() && !node.is_removed(); ++i) {
      if (outputs[i].is_used()) graph.replace(outputs[i], results[i]);
    }
  }
}

}  // namespace
}  // namespace graft::ml

GRAFT_PLUGIN(R"({
  "name": "onnx-ml",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "The operators of ai.onnx.ml: linear models, SVMs, tree ensembles and encoders",
  "provides": [
    {"kind": "pass", "name": "tabulate-trees", "phase": "canonicalize", "level": 1,
     "description": "Turns tree ensembles into tables that a kernel walks"},
    {"kind": "op", "name": "ai.onnx.ml.ArrayFeatureExtractor", "inputs": 2},
    {"kind": "op", "name": "ai.onnx.ml.Binarizer", "attributes": [
      {"name": "threshold", "type": "float", "default": 0}]},
    {"kind": "op", "name": "ai.onnx.ml.CategoryMapper", "attributes": [
      {"name": "cats_int64s", "type": "ints"},
      {"name": "cats_strings", "type": "ints"},
      {"name": "default_int64", "type": "int", "default": -1},
      {"name": "default_string", "type": "int", "default": 0},
      {"name": "gives_text", "type": "int", "default": 0}]},
    {"kind": "op", "name": "ai.onnx.ml.FeatureVectorizer", "optional_inputs": 1023, "attributes": [
      {"name": "inputdimensions", "type": "ints"}]},
    {"kind": "op", "name": "ai.onnx.ml.Imputer", "attributes": [
      {"name": "imputed_value_floats", "type": "floats", "default": []},
      {"name": "imputed_value_int64s", "type": "ints", "default": []},
      {"name": "replaced_value_float", "type": "float", "default": 0},
      {"name": "replaced_value_int64", "type": "int", "default": 0}]},
    {"kind": "op", "name": "ai.onnx.ml.LabelEncoder", "attributes": [
      {"name": "keys_int64s", "type": "ints", "default": []},
      {"name": "keys_strings", "type": "ints", "default": []},
      {"name": "values_int64s", "type": "ints", "default": []},
      {"name": "values_strings", "type": "ints", "default": []},
      {"name": "keys_floats", "type": "floats", "default": []},
      {"name": "values_floats", "type": "floats", "default": []},
      {"name": "keys_tensor", "type": "floats", "default": []},
      {"name": "keys_tensor_type", "type": "string", "default": ""},
      {"name": "values_tensor", "type": "floats", "default": []},
      {"name": "values_tensor_type", "type": "string", "default": ""},
      {"name": "default_tensor", "type": "floats", "default": []},
      {"name": "default_tensor_type", "type": "string", "default": ""},
      {"name": "default_int64", "type": "int", "default": -1},
      {"name": "default_string", "type": "int", "default": 0},
      {"name": "default_float", "type": "float", "default": -0.0}]},
    {"kind": "op", "name": "ai.onnx.ml.LinearClassifier", "outputs": 2, "attributes": [
      {"name": "coefficients", "type": "floats"},
      {"name": "intercepts", "type": "floats", "default": []},
      {"name": "classlabels_ints", "type": "ints", "default": []},
      {"name": "classlabels_strings", "type": "ints", "default": []},
      {"name": "multi_class", "type": "int", "default": 0},
      {"name": "post_transform", "type": "string", "default": "NONE"}]},
    {"kind": "op", "name": "ai.onnx.ml.LinearRegressor", "attributes": [
      {"name": "coefficients", "type": "floats"},
      {"name": "intercepts", "type": "floats", "default": []},
      {"name": "targets", "type": "int", "default": 1},
      {"name": "post_transform", "type": "string", "default": "NONE"}]},
    {"kind": "op", "name": "ai.onnx.ml.Normalizer", "attributes": [
      {"name": "norm", "type": "string", "default": "MAX"}]},
    {"kind": "op", "name": "ai.onnx.ml.OneHotEncoder", "attributes": [
      {"name": "cats_int64s", "type": "ints", "default": []},
      {"name": "cats_strings", "type": "ints", "default": []},
      {"name": "zeros", "type": "int", "default": 1}]},
    {"kind": "op", "name": "ai.onnx.ml.SVMClassifier", "outputs": 2, "attributes": [
      {"name": "coefficients", "type": "floats"},
      {"name": "rho", "type": "floats"},
      {"name": "support_vectors", "type": "floats", "default": []},
      {"name": "kernel_params", "type": "floats", "default": []},
      {"name": "kernel_type", "type": "string", "default": "LINEAR"},
      {"name": "post_transform", "type": "string", "default": "NONE"},
      {"name": "prob_a", "type": "floats", "default": []},
      {"name": "prob_b", "type": "floats", "default": []},
      {"name": "vectors_per_class", "type": "ints", "default": []},
      {"name": "classlabels_ints", "type": "ints", "default": []},
      {"name": "classlabels_strings", "type": "ints", "default": []}]},
    {"kind": "op", "name": "ai.onnx.ml.SVMRegressor", "attributes": [
      {"name": "coefficients", "type": "floats"},
      {"name": "rho", "type": "floats"},
      {"name": "support_vectors", "type": "floats", "default": []},
      {"name": "kernel_params", "type": "floats", "default": []},
      {"name": "kernel_type", "type": "string", "default": "LINEAR"},
      {"name": "post_transform", "type": "string", "default": "NONE"},
      {"name": "n_supports", "type": "int", "default": 0},
      {"name": "one_class", "type": "int", "default": 0}]},
    {"kind": "op", "name": "ai.onnx.ml.Scaler", "attributes": [
      {"name": "offset", "type": "floats", "default": [0]},
      {"name": "scale", "type": "floats", "default": [1]}]},
    {"kind": "op", "name": "ai.onnx.ml.TreeEnsemble", "attributes": [
      {"name": "tree_roots", "type": "ints"},
      {"name": "nodes_featureids", "type": "ints"},
      {"name": "nodes_truenodeids", "type": "ints"},
      {"name": "nodes_trueleafs", "type": "ints"},
      {"name": "nodes_falsenodeids", "type": "ints"},
      {"name": "nodes_falseleafs", "type": "ints"},
      {"name": "nodes_missing_value_tracks_true", "type": "ints", "default": []},
      {"name": "leaf_targetids", "type": "ints"},
      {"name": "nodes_modes", "type": "floats", "default": []},
      {"name": "nodes_modes_type", "type": "string", "default": ""},
      {"name": "nodes_splits", "type": "floats", "default": []},
      {"name": "nodes_splits_type", "type": "string", "default": ""},
      {"name": "nodes_hitrates", "type": "floats", "default": []},
      {"name": "nodes_hitrates_type", "type": "string", "default": ""},
      {"name": "membership_values", "type": "floats", "default": []},
      {"name": "membership_values_type", "type": "string", "default": ""},
      {"name": "leaf_weights", "type": "floats", "default": []},
      {"name": "leaf_weights_type", "type": "string", "default": ""},
      {"name": "n_targets", "type": "int"},
      {"name": "aggregate_function", "type": "int", "default": 1},
      {"name": "post_transform", "type": "int", "default": 0}]},
    {"kind": "op", "name": "ai.onnx.ml.TreeEnsembleClassifier", "outputs": 2, "attributes": [
      {"name": "nodes_treeids", "type": "ints"},
      {"name": "nodes_nodeids", "type": "ints"},
      {"name": "nodes_featureids", "type": "ints"},
      {"name": "nodes_truenodeids", "type": "ints"},
      {"name": "nodes_falsenodeids", "type": "ints"},
      {"name": "nodes_missing_value_tracks_true", "type": "ints", "default": []},
      {"name": "nodes_modes", "type": "string"},
      {"name": "nodes_values", "type": "floats", "default": []},
      {"name": "nodes_hitrates", "type": "floats", "default": []},
      {"name": "base_values", "type": "floats", "default": []},
      {"name": "nodes_values_as_tensor", "type": "floats", "default": []},
      {"name": "nodes_values_as_tensor_type", "type": "string", "default": ""},
      {"name": "nodes_hitrates_as_tensor", "type": "floats", "default": []},
      {"name": "nodes_hitrates_as_tensor_type", "type": "string", "default": ""},
      {"name": "base_values_as_tensor", "type": "floats", "default": []},
      {"name": "base_values_as_tensor_type", "type": "string", "default": ""},
      {"name": "post_transform", "type": "string", "default": "NONE"},
      {"name": "class_treeids", "type": "ints"},
      {"name": "class_nodeids", "type": "ints"},
      {"name": "class_ids", "type": "ints"},
      {"name": "class_weights", "type": "floats", "default": []},
      {"name": "class_weights_as_tensor", "type": "floats", "default": []},
      {"name": "class_weights_as_tensor_type", "type": "string", "default": ""},
      {"name": "classlabels_int64s", "type": "ints", "default": []},
      {"name": "classlabels_strings", "type": "ints", "default": []}]},
    {"kind": "op", "name": "ai.onnx.ml.TreeEnsembleRegressor", "attributes": [
      {"name": "nodes_treeids", "type": "ints"},
      {"name": "nodes_nodeids", "type": "ints"},
      {"name": "nodes_featureids", "type": "ints"},
      {"name": "nodes_truenodeids", "type": "ints"},
      {"name": "nodes_falsenodeids", "type": "ints"},
      {"name": "nodes_missing_value_tracks_true", "type": "ints", "default": []},
      {"name": "nodes_modes", "type": "string"},
      {"name": "nodes_values", "type": "floats", "default": []},
      {"name": "nodes_hitrates", "type": "floats", "default": []},
      {"name": "base_values", "type": "floats", "default": []},
      {"name": "nodes_values_as_tensor", "type": "floats", "default": []},
      {"name": "nodes_values_as_tensor_type", "type": "string", "default": ""},
      {"name": "nodes_hitrates_as_tensor", "type": "floats", "default": []},
      {"name": "nodes_hitrates_as_tensor_type", "type": "string", "default": ""},
      {"name": "base_values_as_tensor", "type": "floats", "default": []},
      {"name": "base_values_as_tensor_type", "type": "string", "default": ""},
      {"name": "post_transform", "type": "string", "default": "NONE"},
      {"name": "target_treeids", "type": "ints"},
      {"name": "target_nodeids", "type": "ints"},
      {"name": "target_ids", "type": "ints"},
      {"name": "target_weights", "type": "floats", "default": []},
      {"name": "target_weights_as_tensor", "type": "floats", "default": []},
      {"name": "target_weights_as_tensor_type", "type": "string", "default": ""},
      {"name": "n_targets", "type": "int"},
      {"name": "aggregate_function", "type": "string", "default": "SUM"}]},
    {"kind": "op", "name": "ml.walk_trees", "inputs": 7, "attributes": [
      {"name": "depths", "type": "ints"},
      {"name": "combine", "type": "string", "default": "sum"}]}
  ]
})",
             graft::pass<graft::ml::tabulate_trees>("tabulate-trees"),
             graft::op<graft::ml::array_feature_extractor>("ai.onnx.ml.ArrayFeatureExtractor"),
             graft::op<graft::ml::binarizer>("ai.onnx.ml.Binarizer"),
             graft::op<graft::ml::category_mapper>("ai.onnx.ml.CategoryMapper"),
             graft::op<graft::ml::feature_vectorizer>("ai.onnx.ml.FeatureVectorizer"),
             graft::op<graft::ml::imputer>("ai.onnx.ml.Imputer"),
             graft::op<graft::ml::label_encoder>("ai.onnx.ml.LabelEncoder"),
             graft::op<graft::ml::linear_classifier>("ai.onnx.ml.LinearClassifier"),
             graft::op<graft::ml::linear_regressor>("ai.onnx.ml.LinearRegressor"),
             graft::op<graft::ml::normalizer>("ai.onnx.ml.Normalizer"),
             graft::op<graft::ml::one_hot_encoder>("ai.onnx.ml.OneHotEncoder"),
             graft::op<graft::ml::svm_classifier>("ai.onnx.ml.SVMClassifier"),
             graft::op<graft::ml::svm_regressor>("ai.onnx.ml.SVMRegressor"),
             graft::op<graft::ml::scaler>("ai.onnx.ml.Scaler"),
             graft::op<graft::ml::tree_ensemble>("ai.onnx.ml.TreeEnsemble"),
             graft::op<graft::ml::tree_ensemble_classifier>("ai.onnx.ml.TreeEnsembleClassifier"),
             graft::op<graft::ml::tree_ensemble_regressor>("ai.onnx.ml.TreeEnsembleRegressor"),
             graft::op<graft::ml::walk_trees>("ml.walk_trees"))
