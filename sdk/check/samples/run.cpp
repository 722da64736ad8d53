#include "samples/run.hpp"

#include <algorithm>

namespace graft::samples {

std::vector<graft_tensor> views_of(const Tensors& tensors) {
  std::vector<graft_tensor> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors)
    views.push_back(embed::tensor_view(tensor.dtype, tensor.dims, tensor.bytes.data()));
  return views;
}

Tensors run_model(const embed::Model& model, const Tensors& inputs,
                  const embed::RunOptions& options) {
  Tensors outputs(model.outputs().size());
  const auto allocate = [&](size_t index, const graft_tensor& tensor, size_t /*byte_count*/) {
    Tensor& output = outputs[index] =
        Tensor::zeros(static_cast<DType>(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank});
    std::ranges::fill(output.bytes, std::byte{0x6d});
    return output.bytes.data();
  };
  model.run(views_of(inputs), allocate, options);
  return outputs;
}

Tensors run_on_reference(std::string_view graph_text, const Tensors& inputs) {
  static const embed::Session session(GRAFT_SEARCH_BUNDLED);
  embed::PassContext context(session);
  context.set_opt_level(0).set_string("target", "reference");
  context.set_int("threads", 1).set_bool("cache", false);
  const embed::Scope scope(context);
  return run_model(session.open_memory(graph_text).compile(), inputs);
}

}  // namespace graft::samples
