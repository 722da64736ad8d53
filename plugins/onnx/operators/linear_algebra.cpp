#include "operators/linear_algebra.hpp"

#include <cmath>

#include "operators/einsum.hpp"
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor scaled(Tensor x, double factor) {
  if (factor == 1) return x;
  if (is_float(x.dtype()) || factor == std::trunc(factor)) return x * factor;
  throw unsupported("integers cannot be scaled by ", factor);
}

Tensor lower_gemm(Op& op) {
  op.ignore({"broadcast"});  // Until opset 7 it allowed what has been allowed since.
  return gemm(op, op.input(0), op.input(1), op.optional_input(2), op.get_float("alpha", 1),
              op.get_float("beta", 1));
}

Tensor lower_grouped_mat_mul(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 2, "the input");
  require_rank(op.input(1), 3, "the tensor of weights");
  require_rank(op.input(2), 2, "the tensor of groups");
  const Tensor weights =
      op.get_int("transB", 0) != 0 ? transpose_matrices(op.input(1)) : op.input(1);
  const Tensor groups = conform(op.input(2), with_extent(op.input(2).shape(), 0, x.extent(0)));
  const Extent rows = x.extent(0);
  const Extent columns = weights.extent(2);
  Tensor y;
  if (product(groups.shape()).bounds().max < weights.extent(0).bounds().min) {
    // Most groups have no row, so only the chosen weights are read.
    y = squeeze(matmul(reshape(x, {rows, 1, 1, x.extent(1)}), gather(weights, groups, 0)), 2);
  } else {
    const Tensor all = reshape(matmul(x, weights), {weights.extent(0) * rows, columns});
    const Tensor first_rows = wrap_index(groups, weights.extent(0)) * op.builder().number(rows);
    y = gather(all, first_rows + positions(groups, 0), 0);
  }
  if (!op.has_input(3)) return y;
  return y + gather(conform(op.input(3), {weights.extent(0), columns}), groups, 0);
}

// Gaussian elimination with partial pivoting, one column at a time.
Tensor lower_det(Op& op) {
  Tensor rest = op.input(0);
  require(rest.extent(-1) == rest.extent(-2), "matrices of shape ", rest.shape(),
          " are not square");
  const Shape batch = subshape(rest.shape(), 0, rest.rank() - 2);
  op.unroll(rest.dim(-1), 30);
  Tensor determinant = op.builder().full(rest.dtype(), batch + Shape{1, 1}, 1);
  for (int64_t size = rest.dim(-1); size > 0; --size) {
    const Tensor best = position_of_extreme(abs(slice(rest, -1, 0, 1)), -2, true);
    const Tensor is_best = equal(positions(rest, -2), best);
    const Tensor pivot_row = reduce("sum", select(is_best, rest, 0), {-2});
    const Tensor pivot = slice(pivot_row, -1, 0, 1);
    determinant = determinant * select(equal(best, 0), pivot, -pivot);

    const Tensor below = slice(select(is_best, slice(rest, -2, 0, 1), rest), -2, 1, size - 1);
    const Tensor factors = slice(below, -1, 0, 1) / select(equal(pivot, 0), 1, pivot);
    rest = slice(below - factors * pivot_row, -1, 1, size - 1);
  }
  return reshape(determinant, batch);
}

}  // namespace

Tensor multiply_matrices(Tensor a, Tensor b) {
  Tensor y = matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1) y = squeeze(y, -2);
  return b.rank() == 1 ? squeeze(y, -1) : y;
}

Tensor gemm(Op& op, Tensor a, Tensor b, Tensor c, double alpha, double beta) {
  require(a.rank() > 0, "A has no axis");
  require_rank(b, 2, "B");
  if (op.get_flag("transA") && a.rank() > 1) a = transpose_matrices(a);
  if (op.get_flag("transB")) b = transpose_matrices(b);
  if (!c || beta == 0) return scaled(multiply_matrices(a, b), alpha);

  const Shape shape = with_extent(a.shape(), -1, b.extent(1));
  require(common_shape(shape, c.shape()) == shape, "C of shape ", c.shape(),
          " does not broadcast to ", shape);
  c = scaled(c, beta);
  const bool is_row = product(subshape(c.shape(), 0, c.rank() - 1)) == 1;
  if (alpha == 1 && is_row && a.rank() > 1)
    return matmul(a, b, broadcast(flatten(c), {b.extent(1)}));
  return scaled(multiply_matrices(a, b), alpha) + c;
}

Operators linear_algebra_operators() {
  return {
      {"Det", 11, widened(lower_det)},
      {"Einsum", 12, [](Op& op) { return einsum(op.get_string("equation"), op.inputs()); }},
      {"Gemm", 6, lower_gemm},
      {"GroupedMatMul", 29, widened(lower_grouped_mat_mul),
       "With many rows, it computes every group for each"},
      {"MatMul", 1, [](Op& op) { return multiply_matrices(op.input(0), op.input(1)); }},
  };
}

}  // namespace graft::onnx
