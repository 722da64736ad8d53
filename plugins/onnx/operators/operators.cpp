#include "operators/operators.hpp"

#include <set>

namespace graft::onnx {

Lowering widened(Lowering lowering) {
  lowering.widens_ = true;
  return lowering;
}

Objects Lowering::operator()(Op& op) const {
  const auto lower = [&] { return to_one_ ? Objects{to_one_(op)} : to_many_(op); };
  if (!widens_ || !is_narrow_float(op.input(0).dtype())) return lower();

  const DType narrow = op.input(0).dtype();
  op.widen_inputs();
  Objects results = lower();
  for (Object& result : results) {
    if (result.tensor && result.tensor.dtype() == DType::f32) result = cast(result.tensor, narrow);
  }
  return results;
}

const std::map<std::string_view, Operator>& all_operators() {
  static const auto kTable = [] {
    std::map<std::string_view, Operator> table;
    for (const auto family : {activation_operators,
                              arithmetic_operators,
                              attention_operators,
                              block_operators,
                              control_flow_operators,
                              convolution_operators,
                              generator_operators,
                              gguf_operators,
                              group_query_attention_operators,
                              indexing_operators,
                              linear_algebra_operators,
                              loss_operators,
                              microsoft_operators,
                              normalization_operators,
                              packing_operators,
                              pooling_operators,
                              quantization_operators,
                              recurrent_operators,
                              reduction_operators,
                              resize_operators,
                              sampling_operators,
                              rotation_operators,
                              selection_operators,
                              sequence_operators,
                              shape_operators,
                              signal_operators,
                              slicing_operators,
                              label_operators,
                              legacy_operators,
                              random_operators,
                              region_operators,
                              microsoft_quantized_operators}) {
      for (const Operator& entry : family()) table.emplace(entry.type, entry);
    }
    return table;
  }();
  return kTable;
}

Objects lower_operator(const Operator& entry, Op& op) {
  static const std::set<std::string_view> kMovers{
      "Compress",       "Concat",   "DepthToSpace", "Expand",          "Flatten",   "Gather",
      "GatherElements", "GatherND", "Reshape",      "ReverseSequence", "Slice",     "SpaceToDepth",
      "Split",          "Squeeze",  "Tile",         "Transpose",       "Unsqueeze", "Where"};
  const bool moves = kMovers.contains(entry.type);
  const bool reads_codes = moves || entry.type == "Shape" || entry.type == "Size" ||
                           (entry.type == "Equal" && op.object(0).is_text());
  const ElementType* coded = reads_codes ? op.read_codes() : nullptr;
  Objects results = entry.lowering(op);
  for (Object& result : results) {
    if (moves) result.coded = coded;
  }
  return results;
}

int64_t opset_of(const ModelNode& node, const Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  if (found != opsets.end()) return found->second;
  // Tools often forget to import a domain of their own, whose only version is 1.
  require(!node.domain.empty(), "the model does not say which ONNX opset it uses");
  return 1;
}

const Operator* find_operator(const ModelNode& node, const Opsets& opsets) {
  const auto found = all_operators().find(node.type);
  if (found == all_operators().end()) return nullptr;
  const int64_t opset = opset_of(node, opsets);
  // What a newer opset adds to a standard operator is refused where it is met. Others may redefine
  // it.
  const int64_t since = found->second.since;
  const bool is_standard = node.domain.empty() || node.domain == "ai.onnx.ml";
  return (is_standard ? opset >= since : opset == since) ? &found->second : nullptr;
}

const std::vector<Refusal>& all_refusals() {
  static const std::vector<Refusal> kRefusals{
      {"it is for training",
       {"ai.onnx.preview.training.Adagrad", "ai.onnx.preview.training.Adam",
        "ai.onnx.preview.training.Gradient", "ai.onnx.preview.training.Momentum"}},
      {"it decodes files", {"ImageDecoder"}},
      {"it works on text", {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}},
      {"it takes maps", {"ai.onnx.ml.CastMap", "ai.onnx.ml.DictVectorizer"}},
      {"ONNX Runtime wrote it for one processor's layout, which the file does not record; save the "
       "model at ORT_ENABLE_EXTENDED",
       {"com.microsoft.nchwc.AveragePool", "com.microsoft.nchwc.Conv",
        "com.microsoft.nchwc.GlobalAveragePool", "com.microsoft.nchwc.GlobalMaxPool",
        "com.microsoft.nchwc.MaxPool", "com.microsoft.nchwc.ReorderInput",
        "com.microsoft.nchwc.ReorderOutput", "com.microsoft.nchwc.Upsample"}},
  };
  return kRefusals;
}

std::string reason_to_refuse(std::string_view type) {
  if (const auto found = all_operators().find(type); found != all_operators().end())
    return concat("not in the model's opset; the definition from opset ", found->second.since,
                  " is supported");
  for (const Refusal& refusal : all_refusals()) {
    if (std::ranges::find(refusal.types, type) != refusal.types.end())
      return std::string(refusal.reason);
  }
  return "";
}

}  // namespace graft::onnx
