// The table of operators. Each file in this folder lowers one family and lists it.
#pragma once

#include "op.hpp"

namespace graft::onnx {

// A function from a node to its one output or to all of them.
class Lowering {
 public:
  template <std::convertible_to<Tensor (*)(Op&)> Function>
  Lowering(Function function) : to_one_(function) {}
  template <std::convertible_to<Objects (*)(Op&)> Function>
  Lowering(Function function) : to_many_(function) {}

  // For a formula of several steps: computes f16 and bf16 in f32, and rounds once at the end.
  friend Lowering widened(Lowering lowering);

  Objects operator()(Op& op) const;

 private:
  Tensor (*to_one_)(Op&) = nullptr;
  Objects (*to_many_)(Op&) = nullptr;
  bool widens_ = false;
};

Lowering widened(Lowering lowering);

struct Operator {
  std::string_view type;
  int64_t since;  // The oldest opset whose definition the lowering follows.
  Lowering lowering;
  std::string_view note;  // For docs/operators.md.
};

using Operators = std::vector<Operator>;

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators block_operators();
Operators control_flow_operators();
Operators convolution_operators();
Operators generator_operators();
Operators gguf_operators();
Operators group_query_attention_operators();
Operators indexing_operators();
Operators linear_algebra_operators();
Operators label_operators();
Operators legacy_operators();
Operators loss_operators();
Operators microsoft_operators();
Operators microsoft_quantized_operators();
Operators normalization_operators();
Operators packing_operators();
Operators pooling_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators region_operators();
Operators resize_operators();
Operators sampling_operators();
Operators rotation_operators();
Operators selection_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators slicing_operators();

const std::map<std::string_view, Operator>& all_operators();

// Runs its lowering, and carries coded elements through one that only moves them.
Objects lower_operator(const Operator& entry, Op& op);

// The version of the node's domain.
int64_t opset_of(const ModelNode& node, const Opsets& opsets);

// Null if there is no lowering for that type and version.
const Operator* find_operator(const ModelNode& node, const Opsets& opsets);

// Operators of the standard that are left out on purpose.
struct Refusal {
  std::string_view reason;
  std::vector<std::string_view> types;
};

const std::vector<Refusal>& all_refusals();

// Empty if nothing is known of the type.
std::string reason_to_refuse(std::string_view type);

}  // namespace graft::onnx
