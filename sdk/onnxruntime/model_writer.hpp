// Writes a part as an ONNX model.
#pragma once

#include <span>
#include <string>

#include "part.hpp"

namespace graft::ort {

struct WrittenModel {
  std::string content;
  // ONNX Runtime's own memory. Each is the file of external data that has its index as a name.
  std::vector<std::span<const std::byte>> weights;
};

// Throws `unsupported` on what ONNX Runtime's API does not show, such as a sparse attribute.
WrittenModel write_model(const Part& part);

}  // namespace graft::ort
