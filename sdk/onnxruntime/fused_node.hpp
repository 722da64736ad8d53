// Runs a compiled part as the node that stands for it in ONNX Runtime's graph.
#pragma once

#include "graft/embed.hpp"
#include "part.hpp"

namespace graft::ort {

class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(embed::Model model, const Ort::ConstNode& node);

 private:
  void run(const Ort::KernelContext& context) const;

  embed::Model model_;
  std::vector<size_t> inputs_;  // For each of the model's ports, the node's.
  std::vector<size_t> outputs_;
};

}  // namespace graft::ort
