// Running models on tensors.
#pragma once

#include "graft/embed.hpp"
#include "samples/tensor.hpp"

namespace graft::samples {

std::vector<graft_tensor> views_of(const Tensors& tensors);

// Outputs start as garbage, so an element that is never written shows.
Tensors run_model(const embed::Model& model, const Tensors& inputs,
                  const embed::RunOptions& options = {});

// With the bundled `reference`, and no pass that could be left out.
Tensors run_on_reference(std::string_view graph_text, const Tensors& inputs);

}  // namespace graft::samples
