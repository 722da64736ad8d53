// Brings tensors into the layouts and types that kernels need: at compile time for a constant, and
// otherwise by a kernel.
#pragma once

#include "kernelgen/plan/maps.hpp"

namespace graft::kernelgen {

// Converts if the types differ, and broadcasts `from`.
void add_copy(Plan& plan, const Tensor& from, const Tensor& to);

// `to` is `from`, starting `before` cells in, with the rank-0 `fill` around it.
void add_pad(Plan& plan, const Tensor& from, const Tensor& fill, const Sizes& before,
             const Tensor& to);

Tensor scalar_of(Plan& plan, DType dtype, double number);

// A copy in that layout and type, with the rank-0 `fill` or zeros around it; or `x` itself if there
// is nothing to add.
Tensor with_padding(Plan& plan, const Tensor& x, const Sizes& before, const Sizes& after,
                    const Axes& layout, DType dtype, const std::optional<Tensor>& fill = {});

// With zeros after an axis, up to a multiple of `group`. A constant stays one.
Tensor in_whole_groups(Plan& plan, const Tensor& x, int64_t axis, int64_t group, DType dtype);

struct Transfer {
  Tensor from;
  Tensor to;
};

// A dense tensor that holds views of `source` where `transfers(result)` puts them.
Tensor rearranged(Plan& plan, const Tensor& source, DType dtype, const Sizes& dims,
                  const std::function<std::vector<Transfer>(const Tensor&)>& transfers,
                  bool prefers_image = false);

// A dense copy in that layout. Axes along which `x` is broadcast stay so.
Tensor with_layout(Plan& plan, const Tensor& x, const Axes& layout, DType dtype);

// `x` itself if vectors of that type can be loaded along `axis`, and otherwise a copy for which
// they can.
Tensor contiguous_along(Plan& plan, const Tensor& x, int64_t axis, std::optional<DType> dtype = {});

// The narrowest type that holds a constant's floats exactly, and that the machine widens cheaply.
// For other tensors, the type that they are computed as.
// Fewer bytes of f32 than the least are not worth their conversions.
DType narrowest_weights(const Plan& plan, const Tensor& weights, int64_t least_bytes = 64 << 10);

}  // namespace graft::kernelgen
