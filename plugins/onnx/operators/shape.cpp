// Operators that ask for a shape, or give the same elements another one.
#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor lower_shape(Op& op) {
  const Tensor x = op.input(0);
  const auto bound = [&](int64_t axis) { return axis < 0 ? axis + x.rank() : axis; };
  const Shape part =
      subshape(x.shape(), bound(op.get_int("start", 0)), bound(op.get_int("end", x.rank())));
  return op.builder().list(part);
}

Tensor lower_size(Op& op) { return op.builder().number(product(op.input(0).shape())); }

// What a Reshape's operand comes to, computed as data.
Tensor resolved_shape(Tensor x, Tensor asked, bool zero_is_literal) {
  Builder& builder = x.builder();
  const Shape own = x.shape();
  if (!zero_is_literal) {
    Integers copied(own.begin(), own.end());
    copied.resize(asked.dim(0));
    asked = select(equal(asked, 0), builder.list(copied), asked);
  }
  const Tensor is_inferred = equal(asked, -1);
  const Tensor others = reduce("prod", select(is_inferred, 1, asked), {0});
  return select(is_inferred, builder.number(product(own)) / others, asked);
}

// `count / others`, also where those may be 0 and do not cancel.
Extent quotient(Extent count, Extent others) try { return count / others; } catch (const Error&) {
  return count / Extent::max(others, 1);
}

Tensor lower_reshape(Op& op) {
  const Tensor x = op.input(0);
  const bool zero_is_literal = op.get_flag("allowzero");
  require(op.input(1).dtype() == DType::i64 || op.input(1).dtype() == DType::i32, "input 1 is ",
          op.input(1).dtype(), ", and needs an integer type");
  const std::optional<Integers> followed = op.followed(op.input(1));
  if (!followed) {
    const Tensor asked = cast(flatten(op.input(1)), DType::i64);
    return reshape(x, op.sizes_of(resolved_shape(x, asked, zero_is_literal)));
  }

  const Integers& asked = *followed;
  Shape shape;
  std::optional<int64_t> inferred;
  for (int64_t axis = 0; axis < std::ssize(asked); ++axis) {
    if (asked[axis].is(-1)) {
      require(!inferred, "the shape ", asked, " has more than one -1");
      inferred = axis;
      shape.emplace_back(1);
      continue;
    }
    shape.push_back(asked[axis].is(0) && !zero_is_literal ? x.extent(axis) : asked[axis].extent());
    if (!zero_is_literal && axis < x.rank() && shape.back() != x.extent(axis)) {
      op.builder().require_at_most(Extent::min(x.extent(axis), 1), shape.back(),
                                   "a size of 0 would stand for the input's extent");
    }
  }
  const Extent count = product(x.shape());
  if (inferred && product(shape) != 0) shape[*inferred] = quotient(count, product(shape));
  require(product(shape) == count || !is_static(x.shape() + shape), "a tensor of shape ", x.shape(),
          " cannot take the shape ", asked);
  if (inferred && product(without_axes(shape, {*inferred})) == 0) {
    // Beside a zero that is copied, -1 is still settled by the other extents.
    Dims copied;
    for (int64_t axis = 0; axis < std::ssize(asked); ++axis) {
      if (asked[axis].is(0)) copied.push_back(axis);
    }
    require(!zero_is_literal, "the shape ", asked, " leaves its -1 open");
    shape[*inferred] = divide_evenly(product(without_axes(x.shape(), copied)),
                                     product(without_axes(shape, copied)), "elements");
  }
  return reshape(x, shape);
}

Tensor lower_squeeze(Op& op) {
  Builder& builder = op.builder();
  const Tensor x = op.input(0);
  const Shape shape = x.shape();
  const std::optional<Dims> stated = op.ints_moved_to_input("axes", 1, 13);
  if (!stated) return squeeze_by_data(op, x, op.input(1));
  Dims axes = normalize_axes(*stated, x.rank());
  for (const int64_t axis : axes)
    builder.require_equal(shape[axis], 1,
                          concat("axis ", axis, " of ", shape, " does not have extent 1"));
  for (int64_t axis = 0; axis < x.rank() && stated->empty(); ++axis) {
    if (op.decide({Integer::equal(Integer(shape[axis]), 1).extent(), false,
                   unsupported("without axes, it would drop '", shape[axis],
                               "' and change the rank of an output")}))
      axes.push_back(axis);
  }
  return reshape(x, without_axes(shape, axes));
}

Tensor lower_unsqueeze(Op& op) {
  const Tensor x = op.input(0);
  const std::optional<Dims> stated = op.opset() < 13 ? op.get_ints("axes") : op.fixed_ints(1);
  if (!stated) {
    const Tensor is_old = 1 - axis_flags(op.input(1), x.rank() + op.input(1).element_count());
    return reshape(x, op.sizes_of(gather(op.builder().list(Shape{1} + x.shape()),
                                         running_sum(is_old, 0) * is_old, 0)));
  }
  Dims axes = normalize_axes(*stated, x.rank() + std::ssize(*stated));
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
  const Shape asked = op.sizes(1);
  Shape shape = subshape(x.shape(), 0, x.rank() - std::ssize(asked)) + asked;
  for (int64_t axis = -x.rank(); axis < 0; ++axis)
    shape.end()[axis] = op.builder().common(shape.end()[axis], x.extent(axis));
  return stretch(x, shape);
}

Tensor lower_tile(Op& op) {
  Tensor x = op.input(0);
  const Shape repeats = op.sizes(1);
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
  const bool is_depth_last = op.get_choice("mode", {"DCR", "CRD"}) == "DCR";
  return reshape(transpose(blocks, is_depth_last ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4}),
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
