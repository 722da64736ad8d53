#include "fused_node.hpp"

#include <list>

#include "status.hpp"

namespace graft::ort {
namespace {

std::vector<size_t> places_of(const std::vector<embed::Port>& ports,
                              const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<size_t> places;
  for (const embed::Port& port : ports) {
    const auto found = std::ranges::find_if(values, [&](const Ort::ConstValueInfo& value) {
      return value && value.GetName() == port.name;
    });
    if (found == values.end()) throw internal_error("the fused node lacks '", port.name, "'");
    places.push_back(found - values.begin());
  }
  return places;
}

bool overlaps(const graft_tensor& input, const std::byte* first, size_t size) {
  auto bytes = static_cast<int64_t>(byte_width(static_cast<DType>(input.dtype)));
  for (const int64_t extent : std::span(input.shape, input.rank)) bytes *= extent;
  const auto* start = static_cast<const std::byte*>(input.data);
  return std::less()(start, first + size) && std::less()(first, start + bytes);
}

}  // namespace

FusedNode::FusedNode(embed::Model model, const Ort::ConstNode& node)
    : OrtNodeComputeInfo{kApiVersion},
      model_(std::move(model)),
      inputs_(places_of(model_.inputs(), node.GetInputs())),
      outputs_(places_of(model_.outputs(), node.GetOutputs())) {
  model_.load();
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return status_of([&] { static_cast<FusedNode*>(self)->run(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void FusedNode::run(const Ort::KernelContext& context) const {
  std::vector<Dims> shapes(inputs_.size());
  std::vector<graft_tensor> inputs(inputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Ort::ConstValue value = context.GetInput(inputs_[i]);
    shapes[i] = value.GetTensorTypeAndShapeInfo().GetShape();
    inputs[i] = embed::tensor_view(model_.inputs()[i].dtype, shapes[i], value.GetTensorRawData());
  }
  // A program may bind one buffer as an input and an output, as onnxruntime-genai does a cache.
  std::list<std::pair<std::byte*, std::vector<std::byte>>> staged;
  model_.run(inputs, [&](size_t index, const graft_tensor& type, size_t size) -> void* {
    auto* target = static_cast<std::byte*>(
        context.GetOutput(outputs_[index], type.shape, type.rank).GetTensorMutableRawData());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!overlaps(inputs[i], target, size)) continue;
      if (inputs[i].data != target || !model_.may_tie(i, index) ||
          !std::ranges::equal(shapes[i], std::span(type.shape, type.rank)))
        return staged.emplace_back(target, size).second.data();
    }
    return target;
  });
  for (const auto& [target, bytes] : staged) std::ranges::copy(bytes, target);
}

}  // namespace graft::ort
