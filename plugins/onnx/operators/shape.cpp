// Operators that ask for a shape, or give the same elements another one.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor lower_shape(Op& op) {
  const Tensor x = op.input(0);
  const auto bound = [&](int64_t axis) { return axis < 0 ? axis + x.rank() : axis; };
  const Shape part =
      subshape(x.shape(), bound(op.get_int("start", 0)), bound(op.get_int("end", x.rank())));
  return op.builder().integers(to_dims(part));
}

Tensor lower_size(Op& op) { return op.builder().integers({}, {op.input(0).element_count()}); }

Tensor lower_reshape(Op& op) {
  const Tensor x = op.input(0);
  const Dims asked = op.known_ints(1);
  const bool zero_is_literal = op.get_flag("allowzero");
  Shape shape;
  std::optional<int64_t> inferred;
  for (int64_t axis = 0; axis < std::ssize(asked); ++axis) {
    if (asked[axis] == -1) {
      require(!inferred, "the shape ", asked, " has more than one -1");
      inferred = axis;
      shape.emplace_back(1);
    } else {
      shape.push_back(asked[axis] == 0 && !zero_is_literal ? x.extent(axis) : asked[axis]);
    }
  }
  const Extent count = product(x.shape());
  if (inferred && product(shape) != 0) shape[*inferred] = count / product(shape);
  require(product(shape) == count, "a tensor of shape ", x.shape(), " cannot take the shape ",
          asked);
  if (inferred && product(without_axes(shape, {*inferred})) == 0) {
    // Beside a zero that is copied, -1 is still settled by the other extents.
    Dims copied;
    for (int64_t axis = 0; axis < std::ssize(asked); ++axis) {
      if (asked[axis] == 0) copied.push_back(axis);
    }
    require(!zero_is_literal, "the shape ", asked, " leaves its -1 open");
    shape[*inferred] = divide_evenly(product(without_axes(x.shape(), copied)),
                                     product(without_axes(shape, copied)), "elements");
  }
  return reshape(x, shape);
}

Tensor lower_squeeze(Op& op) {
  const Tensor x = op.input(0);
  Shape shape = x.shape();
  const Dims axes = normalize_axes(op.ints_moved_to_input("axes", 1, 13), x.rank());
  for (const int64_t axis : axes)
    require(shape[axis] == 1, "axis ", axis, " of ", shape, " does not have extent 1");
  if (axes.empty()) std::erase(shape, Extent(1));
  return reshape(x, without_axes(shape, axes));
}

Tensor lower_unsqueeze(Op& op) {
  const Tensor x = op.input(0);
  Dims axes = op.opset() < 13 ? op.get_ints("axes") : op.known_ints(1);
  axes = normalize_axes(axes, x.rank() + std::ssize(axes));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, Extent(1));
  return reshape(x, shape);
}

Tensor lower_transpose(Op& op) {
  const Tensor x = op.input(0);
  Dims reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, normalize_axes(op.get_ints("perm", reversed), x.rank()));
}

Tensor lower_expand(Op& op) {
  const Tensor x = op.input(0);
  return broadcast(x, common_shape(x.shape(), to_shape(op.known_ints(1))));
}

Tensor lower_tile(Op& op) {
  Tensor x = op.input(0);
  const Dims repeats = op.known_ints(1);
  require(std::ssize(repeats) == x.rank(), "the repeats ", repeats, " do not fit ", x.shape());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Tensor row = unsqueeze(x, axis);
    x = reshape(broadcast(row, with_extent(row.shape(), axis, repeats[axis])),
                with_extent(x.shape(), axis, x.extent(axis) * repeats[axis]));
  }
  return x;
}

Tensor lower_depth_to_space(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 4, "the input");
  const Extent block = op.get_int("blocksize");
  const Extent batch = x.extent(0);
  const Extent depth = divide_evenly(x.extent(1), block * block, "channels");
  const Extent height = x.extent(2);
  const Extent width = x.extent(3);
  const Tensor blocks =
      op.get_choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {batch, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {batch, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {batch, depth, height * block, width * block});
}

Tensor lower_space_to_depth(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 4, "the input");
  const Extent block = op.get_int("blocksize");
  const Extent height = divide_evenly(x.extent(2), block, "rows");
  const Extent width = divide_evenly(x.extent(3), block, "columns");
  const Tensor blocks = reshape(x, {x.extent(0), x.extent(1), height, block, width, block});
  return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {x.extent(0), x.extent(1) * block * block, height, width});
}

}  // namespace

Operators shape_operators() {
  return {
      {"DepthToSpace", 1, lower_depth_to_space},
      {"Expand", 8, lower_expand},
      {"Flatten", 1, [](Op& op) { return as_matrix(op.input(0), op.get_int("axis", 1)); }},
      {"Identity", 1, [](Op& op) { return Objects{op.object(0)}; }},
      {"Reshape", 5, lower_reshape},
      {"Shape", 1, lower_shape},
      {"Size", 1, lower_size},
      {"SpaceToDepth", 1, lower_space_to_depth},
      {"Squeeze", 1, lower_squeeze},
      {"Tile", 6, lower_tile},
      {"Transpose", 1, lower_transpose},
      {"Unsqueeze", 1, lower_unsqueeze},
  };
}

}  // namespace graft::onnx
