// The expansions of the domain's operators.
#pragma once

#include "samples.hpp"

namespace graft::ml {

using Values = std::vector<Value>;

// In features.cpp.
Value array_feature_extractor(Graph& graph, const Operands& node, const Context& context);
Value binarizer(Graph& graph, const Operands& node, const Context& context);
Value category_mapper(Graph& graph, const Operands& node, const Context& context);
Value feature_vectorizer(Graph& graph, const Operands& node, const Context& context);
Value imputer(Graph& graph, const Operands& node, const Context& context);
Value label_encoder(Graph& graph, const Operands& node, const Context& context);
Value normalizer(Graph& graph, const Operands& node, const Context& context);
Value one_hot_encoder(Graph& graph, const Operands& node, const Context& context);
Value scaler(Graph& graph, const Operands& node, const Context& context);

// In linear.cpp and support_vectors.cpp.
Values linear_classifier(Graph& graph, const Operands& node, const Context& context);
Value linear_regressor(Graph& graph, const Operands& node, const Context& context);
Values svm_classifier(Graph& graph, const Operands& node, const Context& context);
Value svm_regressor(Graph& graph, const Operands& node, const Context& context);

// In trees.cpp. They use the op ml.walk_trees where the graph has it, which in an expansion it
// does not.
Values tree_ensemble(Graph& graph, const Operands& node, const Context& context);
Values tree_ensemble_classifier(Graph& graph, const Operands& node, const Context& context);
Values tree_ensemble_regressor(Graph& graph, const Operands& node, const Context& context);

}  // namespace graft::ml
