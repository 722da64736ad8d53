// The schedule of matrix products and of direct convolutions, which are products of views.
#pragma once

#include <optional>
#include <string>

#include "kernelgen/fusion/epilogue.hpp"

namespace graft::kernelgen {

// output[batch..., rows..., column] = bias + sum over depth of left * right
struct Contraction {
  std::string name;
  int64_t batch_rank = 0;
  Tensor left;                 // [batch..., rows..., depth...]
  Tensor right;                // [batch..., depth..., column]
  std::optional<Tensor> bias;  // [batch..., column]
  // [batch..., depth...]. A factor of `left` that is applied to `right`, where that is the smaller.
  std::optional<Tensor> depth_scale;
  Epilogue epilogue;
};

void emit_contraction(Program& program, const Contraction& contraction);

}  // namespace graft::kernelgen
