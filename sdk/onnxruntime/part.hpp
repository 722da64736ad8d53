// Nodes of one of ONNX Runtime's graphs that Graft may take together.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <vector>

namespace graft::ort {

// The first with providers that compile. The headers are newer.
inline constexpr uint32_t kApiVersion = 23;
// Before version 24, a tensor of unknown rank looks like a scalar.
inline bool tells_unknown_ranks = false;

struct Part {
  Ort::ConstGraph graph;
  std::vector<Ort::ConstNode> nodes;  // Each after those that it reads from.
  std::vector<Ort::ConstValueInfo> inputs;
  std::vector<Ort::ConstValueInfo> constants;
  std::vector<Ort::ConstValueInfo> outputs;
};

}  // namespace graft::ort
