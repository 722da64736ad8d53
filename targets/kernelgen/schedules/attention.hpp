// Attention as one kernel: the scores of a few queries never leave the first-level cache.
#pragma once

#include <optional>

#include "kernelgen/fusion/epilogue.hpp"

namespace graft::kernelgen {

// f32, and no axis is empty.
struct Attention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  std::optional<Tensor> mask;
  double scale;
  Epilogue epilogue;
};

void emit_attention(Program& program, const Attention& attention);

}  // namespace graft::kernelgen
