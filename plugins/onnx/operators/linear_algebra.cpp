#include "operators/linear_algebra.hpp"

#include <cmath>

#include "control.hpp"
#include "graft/cxx/text.hpp"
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

// Gauss and Jordan's elimination with partial pivoting, of matrices that may have further columns.
// Gives those matrices, and the determinants of their squares.
Tensors eliminate(Op& op, Tensor matrices) {
  const Tensor one = op.builder().full(
      matrices.dtype(), subshape(matrices.shape(), 0, matrices.rank() - 2) + Shape{1, 1}, 1);
  const Step last = repeat(
      op, matrices.extent(-2), {matrices, one}, [&](Tensor column, Tensor, const Objects& states) {
        const Tensor x = states[0].tensor;
        const Tensor row = positions(x, -2);
        const auto column_of = [&](Tensor y) { return gather(y, unsqueeze(column, 0), -1); };
        const Tensor best =
            position_of_extreme(select(row < column, -1, abs(column_of(x))), -2, true);
        const Tensor pivot_row = reduce("sum", select(equal(row, best), x, 0), {-2});
        const Tensor pivot = column_of(pivot_row);
        const Tensor swapped = select(equal(row, best), gather(x, unsqueeze(column, 0), -2), x);
        const Tensor unit_row = pivot_row / select(equal(pivot, 0), 1, pivot);
        return Step{{select(equal(row, column), unit_row, swapped - column_of(swapped) * unit_row),
                     states[1].tensor * select(equal(best, column), pivot, -pivot)}};
      });
  return {last.states[0].tensor, last.states[1].tensor};
}

Tensor read_squares(Op& op) {
  const Tensor x = op.input(0);
  require(x.extent(-1) == x.extent(-2) || !is_static({x.extent(-1), x.extent(-2)}),
          "matrices of shape ", x.shape(), " are not square");
  return conform(x, with_extent(x.shape(), -1, x.extent(-2)));
}

Tensor lower_det(Op& op) {
  const Tensor x = read_squares(op);
  return reshape(eliminate(op, x)[1], subshape(x.shape(), 0, x.rank() - 2));
}

Tensor lower_inverse(Op& op) {
  const Tensor x = read_squares(op);
  const Tensor identity =
      broadcast(cast(equal(positions(x, -1), positions(x, -2)), x.dtype()), x.shape());
  const Tensors results = eliminate(op, join({x, identity}, -1));
  return select(equal(results[1], 0), NAN, slice(results[0], -1, x.extent(-1), x.extent(-1)));
}

// From the differences: the squares less twice the product would cancel between near points.
Tensor lower_cdist(Op& op) {
  const Tensor apart = unsqueeze(op.input(0), 1) - op.input(1);
  const Tensor squares = squeeze(reduce("sum", apart * apart, {2}), 2);
  return op.get_choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean" ? sqrt(squares)
                                                                              : squares;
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
  require(c.rank() <= std::ssize(shape), "C of shape ", c.shape(), " does not broadcast to ",
          shape);
  Shape spread = c.shape();
  for (int64_t axis = -c.rank(); axis < 0; ++axis) {
    if (c.extent(axis) != 1) spread.end()[axis] = shape.end()[axis];
  }
  c = concerning("C", [&] { return stretch(c, spread); });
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
      {"com.microsoft.CDist", 1, lower_cdist},
      {"com.microsoft.Inverse", 1, widened(lower_inverse)},
  };
}

}  // namespace graft::onnx
