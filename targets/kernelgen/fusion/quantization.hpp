// The graph's `quantize` and `dequantize` as loop IR.
#pragma once

#include "kernelgen/ir/expr.hpp"

namespace graft::kernelgen {

// `steps` are already divided by the scale. The result has the zero point's type.
Expr quantize_steps(const Expr& steps, const Expr& zero_point);
// The same less the zero point, as floats.
Expr saturated_steps(const Expr& steps, const Expr& zero_point);
Expr dequantize(const Expr& x, const Expr& scale, const Expr& zero_point);

}  // namespace graft::kernelgen
