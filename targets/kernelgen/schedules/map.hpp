// Kernels that only map elements to elements: fused elementwise work, copies and padding.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernelgen/fusion/epilogue.hpp"

namespace graft::kernelgen {

void emit_map(Program& program, const Epilogue& work, const std::string& name);

// Converts if the types differ, and broadcasts `from`.
void emit_copy(Program& program, const Tensor& from, const Tensor& to);

// `to` is `from`, starting `before` cells in, with the rank-0 `fill` around it.
void emit_pad(Program& program, const Tensor& from, const Tensor& fill, const Sizes& before,
              const Tensor& to);

// A copy in that layout, with zeros around it; or `x` itself if there is nothing to add.
Tensor zero_padded(Program& program, const Tensor& x, const Sizes& before, const Sizes& after,
                   const Axes& layout);

struct Transfer {
  Tensor from;
  Tensor to;
};

// A dense tensor that holds views of `source` where `transfers(result)` puts them. If `source` is a
// constant, the work is done at compile time.
Tensor rearranged(Program& program, const Tensor& source, DType dtype, const Sizes& dims,
                  const std::function<std::vector<Transfer>(const Tensor&)>& transfers);

// A dense copy in that layout. Axes along which `x` is broadcast stay so.
Tensor with_layout(Program& program, const Tensor& x, const Axes& layout, DType dtype);

// `x` itself if vectors can be loaded along `axis`, and otherwise a copy for which they can.
Tensor contiguous_along(Program& program, const Tensor& x, int64_t axis);

}  // namespace graft::kernelgen
