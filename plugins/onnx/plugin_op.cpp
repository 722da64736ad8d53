#include "plugin_op.hpp"

#include "translator.hpp"

namespace graft::onnx {
namespace {

using Kind = ModelAttribute::Kind;

// As ai.onnx.ml names the attributes whose strings are data, and not settings.
bool holds_text(std::string_view name) {
  return name.ends_with("_strings") || name.ends_with("_string");
}

std::vector<double> exact_numbers(Tensor tensor, std::string_view name) {
  const std::vector<double> numbers = tensor.to_vector<double>();
  const auto is_rounded = [](double number) { return std::abs(number) >= 0x1p53; };
  if (is_integer(tensor.dtype()) && std::ranges::any_of(numbers, is_rounded))
    throw unsupported("the attribute '", name, "' has an integer of more than 53 bits");
  return numbers;
}

// Returns whether the attribute is text.
bool convert(Translator& translator, std::string_view name, const ModelAttribute& attribute,
             Attributes& converted) {
  const bool is_strings = attribute.kind == Kind::kString || attribute.kind == Kind::kStrings;
  if (is_strings && holds_text(name) &&
      (attribute.kind == Kind::kStrings || name == "default_string")) {
    Dims numbers;
    for (const std::string& text : attribute.strings)
      numbers.push_back(translator.texts().number_of(text));
    converted.push_back(attribute.kind == Kind::kString ? Attribute(name, numbers[0])
                                                        : Attribute(name, numbers));
    return true;
  }
  switch (attribute.kind) {
    case Kind::kInt: converted.emplace_back(name, attribute.ints.at(0)); break;
    case Kind::kInts: converted.emplace_back(name, attribute.ints); break;
    case Kind::kFloat: converted.emplace_back(name, attribute.floats.at(0)); break;
    case Kind::kFloats: converted.emplace_back(name, attribute.floats); break;
    case Kind::kString: converted.emplace_back(name, attribute.strings.at(0)); break;
    case Kind::kStrings: {
      std::string lines;
      for (const std::string& line : attribute.strings) {
        if (line.find('\n') != std::string::npos)
          throw unsupported("a string of the attribute '", name, "' has several lines");
        lines.append(line).push_back('\n');
      }
      converted.emplace_back(name, lines);
      break;
    }
    case Kind::kTensor: {
      const Object stored = translator.load(attribute.tensor);
      const Tensor tensor =
          translator.builder().fold(stored.is_text() ? stored.tensor : stored.as_tensor());
      converted.emplace_back(name, exact_numbers(tensor, name));
      converted.emplace_back(concat(name, "_type"), tensor.dtype());
      return stored.is_text();
    }
    default:
      throw unsupported("the attribute '", name, "' is of a kind that a plugin's op cannot take");
  }
  return false;
}

}  // namespace

Objects add_plugin_op(Translator& translator, const ModelNode& node, const Objects& inputs,
                      const AttributeMap& attributes) {
  Attributes converted;
  bool takes_text = false;
  bool gives_text = false;
  for (const auto& [name, attribute] : attributes) {
    if (is_for_tools(name) || !convert(translator, name, *attribute, converted)) continue;
    takes_text |= name.starts_with("keys") || name.starts_with("cats");
    gives_text |= name.starts_with("classlabels") || name.starts_with("values");
  }
  const bool gets_text = !inputs.empty() && inputs[0].is_text();
  if (node.type == "ai.onnx.ml.ArrayFeatureExtractor") takes_text = gives_text = gets_text;
  if (node.type == "ai.onnx.ml.CategoryMapper") {
    gives_text = !gets_text;
    converted.emplace_back("gives_text", gives_text);
  }

  std::vector<Value> operands;
  for (const Object& input : inputs) {
    if (input && !operands.empty() && !operands.back())
      throw unsupported("a plugin's op can do without its last inputs only");
    operands.push_back(!input || (takes_text && input.is_text()) ? input.tensor
                                                                 : input.as_tensor());
  }
  Builder& builder = translator.builder();
  Objects results;
  for (const Value output :
       builder.graph().add_node(plugin_op_of(node), operands, converted).outputs())
    results.emplace_back(Tensor(output, builder),
                         gives_text && results.empty() ? &text_type() : nullptr);
  return results;
}

}  // namespace graft::onnx
