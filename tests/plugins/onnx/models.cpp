#include "plugins/onnx/models.hpp"

#include <onnx/defs/parser.h>

#include <numeric>

namespace graft::test {
namespace {

using ::onnx::TensorProto;

int element_type(DType dtype) {
  static const std::map<DType, int> kTypes{
      {DType::boolean, TensorProto::BOOL}, {DType::i8, TensorProto::INT8},
      {DType::u8, TensorProto::UINT8},     {DType::i32, TensorProto::INT32},
      {DType::i64, TensorProto::INT64},    {DType::f16, TensorProto::FLOAT16},
      {DType::f32, TensorProto::FLOAT},    {DType::f64, TensorProto::DOUBLE}};
  return kTypes.at(dtype);
}

void leave_out_underscores(google::protobuf::RepeatedPtrField<::onnx::NodeProto>& nodes) {
  for (::onnx::NodeProto& node : nodes) {
    std::replace(node.mutable_input()->begin(), node.mutable_input()->end(), std::string("_"),
                 std::string());
  }
}

}  // namespace

::onnx::ModelProto make_model(std::string_view body, const Tensors& inputs, int opset,
                              size_t output_count) {
  const std::string text =
      concat("<ir_version: 8, opset_import: [\"\": ", opset, "]> main () => () ", body);
  ::onnx::ModelProto model;
  const auto status = ::onnx::OnnxParser::Parse(model, text.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());

  ::onnx::GraphProto& graph = *model.mutable_graph();
  leave_out_underscores(*graph.mutable_node());
  for (const Tensor& tensor : inputs) {
    ::onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(std::string(1, static_cast<char>('a' + graph.input_size() - 1)));
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(element_type(tensor.dtype));
    auto& shape = *type.mutable_shape();
    for (const int64_t extent : tensor.dims) shape.add_dim()->set_dim_value(extent);
  }
  for (const char name : std::string_view("yzw").substr(0, output_count))
    graph.add_output()->set_name(std::string(1, name));
  return model;
}

embed::Model compile_for(const embed::Source& source, const Tensors& inputs,
                         const Settings& settings, embed::CompileOptions options) {
  for (const Tensor& input : inputs)
    options.examples.push_back(
        {"", embed::tensor_view(input.dtype, input.dims, input.bytes.data())});
  embed::PassContext context = make_context(shared_session(), settings);
  const embed::Scope scope(context);
  return source.compile(options);
}

Tensors run_onnx(const ::onnx::ModelProto& model, const Tensors& inputs, const Settings& settings,
                 const embed::CompileOptions& options) {
  const std::string content = model.SerializeAsString();
  return run_model(compile_for(shared_session().open_memory(content), inputs, settings, options),
                   inputs);
}

std::string imported_text(const ::onnx::ModelProto& model) {
  const std::string content = model.SerializeAsString();
  embed::PassContext context = make_context(shared_session(), {});
  const embed::Scope scope(context);
  return shared_session().open_memory(content).optimize();
}

std::vector<Settings> all_settings() {
  return {{"reference", 0}, {"reference", 3}, {"cpu", 0}, {"cpu", 3}};
}

Tensor counting(const Dims& dims) {
  std::vector<double> numbers(element_count(dims));
  std::iota(numbers.begin(), numbers.end(), 1);
  return f32(dims, numbers);
}

}  // namespace graft::test
