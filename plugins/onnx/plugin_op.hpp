// Operators that the importer lacks, and a plugin provides as an op.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// DOMAIN.TYPE, where ONNX's own domain is "ai.onnx".
inline std::string plugin_op_of(const ModelNode& node) {
  return node.domain.empty() ? "ai.onnx." + node.type : node.type;
}

// Inputs keep their order, and attributes their names. docs/writing-a-pass.md has their forms.
Objects add_plugin_op(Translator& translator, const ModelNode& node, const Objects& inputs,
                      const AttributeMap& attributes);

}  // namespace graft::onnx
