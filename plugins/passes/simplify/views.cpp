// Rules for ops that only move elements. They steer a chain towards slice, reshape, transpose.
#include "simplify/rules.hpp"
#include "support/values.hpp"

namespace graft::passes {

Value reshaped(Graph& graph, Value x, const Shape& shape) {
  return x.shape() == shape ? x : graph.add("reshape", {x}, {{"shape", shape}});
}

Value broadcast_to(Graph& graph, Value x, const Shape& shape) {
  return x.shape() == shape ? x : graph.add("broadcast", {x}, {{"shape", shape}});
}

namespace {

bool is_empty(Value x) { return std::ranges::count(x.shape(), Extent(0)) > 0; }

// Elements start, start + step, ... of one axis.
struct Run {
  int64_t axis = 0;
  int64_t start = 0;
  int64_t length = 0;
  int64_t step = 1;
};

Value sliced(Graph& graph, Value x, Run run) {
  Shape starts(x.rank(), 0);
  Shape shape = x.shape();
  Dims steps(x.rank(), 1);
  starts[run.axis] = run.start;
  shape[run.axis] = run.length;
  steps[run.axis] = run.step;
  return graph.add("slice", {x}, {{"starts", starts}, {"shape", shape}, {"steps", steps}});
}

// The axes along which a slice does not take everything as it is.
Dims cut_axes(Node slice) {
  const Shape starts = slice.get_extents("starts");
  const Shape shape = slice.output().shape();
  const Shape whole = slice.input(0).shape();
  const Dims steps = slice.get_ints("steps");
  Dims axes;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] != whole[i] || starts[i] != 0 || (steps[i] != 1 && shape[i] != 1))
      axes.push_back(i);
  }
  return axes;
}

// The one index that a slice picks, if that is all that it does.
std::optional<Run> as_pick(Node slice) {
  const Dims axes = cut_axes(slice);
  if (axes.size() != 1 || is_empty(slice.output())) return std::nullopt;
  const Extent start = slice.get_extents("starts")[axes[0]];
  if (slice.output().extent(axes[0]) != 1 || !start.is_number()) return std::nullopt;
  return Run{axes[0], start.number(), 1};
}

Value drop_if_shape_is_kept(Graph& /*graph*/, Node node) {
  return node.input(0).shape() == node.output().shape() ? node.input(0) : Value();
}

Value merge_with_own_kind(Graph& graph, Node node) {
  const Node first = node.input(0).producer();
  if (!first.is(node.op())) return {};
  if (node.is("transpose")) return transposed(graph, node.input(0), node.get_ints("perm"));
  return (node.is("reshape") ? reshaped : broadcast_to)(graph, first.input(0),
                                                        node.output().shape());
}

Value broadcast_as_reshape(Graph& graph, Node broadcast) {
  const Value x = broadcast.input(0);
  const Shape shape = broadcast.output().shape();
  return without_units(x.shape()) == without_units(shape) ? reshaped(graph, x, shape) : Value();
}

// The source axes of a transpose, in its order, but for those of extent 1.
Dims moved_axes(Node transpose) {
  Dims perm = transpose.get_ints("perm");
  std::erase_if(perm, [&](int64_t axis) { return transpose.input(0).extent(axis) == 1; });
  return perm;
}

Value transpose_as_reshape(Graph& graph, Node transpose) {
  if (!std::ranges::is_sorted(moved_axes(transpose))) return {};
  return reshaped(graph, transpose.input(0), transpose.output().shape());
}

// The permutation that does the work of `transpose` on the axes of `shape`, which differs from its
// result in axes of extent 1 only.
std::optional<Dims> permutation_with_other_units(Node transpose, const Shape& shape) {
  if (without_units(shape) != without_units(transpose.output().shape())) return std::nullopt;
  const Dims moved = moved_axes(transpose);
  Dims perm = identity_permutation(std::ssize(shape));
  Dims places = perm;
  std::erase_if(places, [&](int64_t axis) { return shape[axis] == 1; });
  for (size_t i = 0; i < moved.size(); ++i)
    perm[places[i]] = places[std::ranges::count_if(moved, [&](int64_t a) { return a < moved[i]; })];
  return perm;
}

// The same, for a shape that regroups only leading axes, which `transpose` leaves in place.
std::optional<Dims> permutation_with_other_batch(Node transpose, const Shape& shape) {
  const Dims own = transpose.get_ints("perm");
  const Shape result = transpose.output().shape();
  const int64_t added = std::ssize(shape) - std::ssize(own);
  Dims perm = identity_permutation(std::ssize(shape));
  int64_t axis = 0;
  while (axis < std::ssize(own) && own[axis] == axis) ++axis;
  for (; axis < std::ssize(own); ++axis) {
    if (axis + added < 0 || shape[axis + added] != result[axis]) return std::nullopt;
    perm[axis + added] = own[axis] + added;
  }
  return perm;
}

// Moves a reshape above a transpose, where it meets another reshape or lets two transposes meet.
Value reshape_before_transposing(Graph& graph, Node reshape) {
  const Node transpose = reshape.input(0).producer();
  if (!transpose.is("transpose") || !reshape.input(0).sole_user()) return {};
  const Value x = transpose.input(0);
  if (!x.is_produced_by("reshape") && !reshape.output().sole_user().is("transpose")) return {};
  const Shape shape = reshape.output().shape();
  std::optional<Dims> perm = permutation_with_other_units(transpose, shape);
  if (!perm) perm = permutation_with_other_batch(transpose, shape);
  if (!perm || is_empty(x)) return {};
  Shape source(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) source[(*perm)[i]] = shape[i];
  return graph.add("transpose", {reshaped(graph, x, source)}, {{"perm", *perm}});
}

Value drop_whole_slice(Graph& /*graph*/, Node slice) {
  return cut_axes(slice).empty() ? slice.input(0) : Value();
}

Value merge_slices(Graph& graph, Node second) {
  const Node first = second.input(0).producer();
  const Shape shape = second.output().shape();
  if (!first.is("slice") || !is_static(second.get_extents("starts")) ||
      !is_static(first.get_extents("starts")) || is_empty(second.output())) {
    return {};
  }

  Dims starts = first.get_dims("starts");
  Dims steps = first.get_ints("steps");
  const Dims second_starts = second.get_dims("starts");
  const Dims second_steps = second.get_ints("steps");
  for (size_t i = 0; i < starts.size(); ++i) {
    starts[i] += second_starts[i] * steps[i];
    if (starts[i] < 0) return {};  // Then the slice can only be empty.
    steps[i] = shape[i] == 1 ? 1 : steps[i] * second_steps[i];
  }
  return graph.add("slice", {first.input(0)},
                   {{"starts", starts}, {"shape", shape}, {"steps", steps}});
}

// A fused projection is split by picking from its reshaped and transposed result. These two rules
// make that a slice of the projection itself.
Value pick_before_transposing(Graph& graph, Node slice) {
  const Node transpose = slice.input(0).producer();
  std::optional<Run> pick = transpose.is("transpose") ? as_pick(slice) : std::nullopt;
  if (!pick) return {};
  pick->axis = transpose.get_ints("perm")[pick->axis];
  return graph.add("transpose", {sliced(graph, transpose.input(0), *pick)}, transpose.attributes());
}

Value pick_before_reshaping(Graph& graph, Node slice) {
  const Node reshape = slice.input(0).producer();
  const std::optional<Run> pick = reshape.is("reshape") ? as_pick(slice) : std::nullopt;
  if (!pick) return {};
  const Shape to = reshape.output().shape();
  const Shape from = reshape.input(0).shape();
  const Extent parts = to[pick->axis];
  const Extent outer = product(to, 0, pick->axis);
  for (int64_t axis = 0; axis < std::ssize(from) && parts.is_number(); ++axis) {
    if (product(from, 0, axis) != outer || !from[axis].is_number()) continue;
    if (from[axis].number() % parts.number() != 0) continue;
    const int64_t length = from[axis].number() / parts.number();
    const Value part = sliced(graph, reshape.input(0), {axis, pick->start * length, length});
    return reshaped(graph, part, slice.output().shape());
  }
  return {};
}

Value drop_empty_operands(Graph& graph, Node concat) {
  const int64_t axis = concat.get_int("axis");
  std::vector<Value> parts = concat.inputs();
  const size_t dropped = std::erase_if(parts, [&](Value part) { return part.extent(axis) == 0; });
  if (parts.size() <= 1) return parts.empty() ? concat.input(0) : parts.front();
  return dropped > 0 ? graph.add("concat", parts, concat.attributes()) : Value();
}

// Constant indices that are evenly spaced and in range need no look-up and no check.
Value gather_as_slice(Graph& graph, Node gather) {
  const Value x = gather.input(0);
  const int64_t axis = gather.get_int("axis");
  if (!gather.input(1).is_constant() || !x.extent(axis).is_number()) return {};
  const int64_t extent = x.dim(axis);
  const int64_t count = gather.input(1).element_count();
  if (count == 0 || count > extent) return {};
  Dims indices = gather.input(1).to_vector<int64_t>();
  for (int64_t& index : indices) {
    if (index < -extent || index >= extent) return {};
    if (index < 0) index += extent;
  }
  const int64_t step = count > 1 ? indices[1] - indices[0] : 1;
  const auto breaks_run = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(indices, breaks_run) != indices.end()) return {};
  return reshaped(graph, sliced(graph, x, {axis, indices[0], count, step}),
                  gather.output().shape());
}

}  // namespace

std::vector<Rule> view_rules() {
  return {
      {{"reshape", "broadcast", "pad", "reduce"}, drop_if_shape_is_kept},
      {{"reshape", "broadcast", "transpose"}, merge_with_own_kind},
      {{"broadcast"}, broadcast_as_reshape},
      {{"transpose"}, transpose_as_reshape},
      {{"reshape"}, reshape_before_transposing},
      {{"slice"}, drop_whole_slice},
      {{"slice"}, merge_slices},
      {{"slice"}, pick_before_transposing},
      {{"slice"}, pick_before_reshaping},
      {{"concat"}, drop_empty_operands},
      {{"gather"}, gather_as_slice},
  };
}

}  // namespace graft::passes
