// Reductions over any axes, and the normalisations that are built on them.
#pragma once

#include <optional>
#include <string>

#include "kernelgen/fusion/epilogue.hpp"

namespace graft::kernelgen {

// The epilogue keeps `axes` with extent 1. A mean is the sum divided by `mean_of`.
void emit_reduce(Program& program, const std::string& kind, const Tensor& x, const Axes& axes,
                 const Size& mean_of, const Epilogue& epilogue);

void emit_softmax(Program& program, const Tensor& x, int64_t axis, bool is_logarithmic,
                  const Epilogue& epilogue);

// Over the axes from `axis` on. With a bias it is a layer norm; without, an RMS norm.
struct Norm {
  Tensor x;
  Tensor scale;
  std::optional<Tensor> bias;
  int64_t axis;
  double epsilon;
};

void emit_norm(Program& program, const Norm& norm, const Epilogue& epilogue);

}  // namespace graft::kernelgen
