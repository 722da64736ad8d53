#include "graph/inference.hpp"

#include <utility>

#include "graph/graph.hpp"
#include "graph/limits.hpp"
#include "graph/polynomial.hpp"

namespace graft::host::infer {
namespace {

// Extents have to be spelled by their table, and only if a check fails.
struct Shown {
  const Operands& in;
  const Extents& shape;
  friend std::string to_string(const Shown& shown) {
    return shown.in.extents().to_text(shown.shape);
  }
};

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) throw invalid_input(parts...);
}

Extents part(const Extents& shape, size_t begin, size_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

Extents join(Extents first, const Extents& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void require_same_dtype(const Operands& in, size_t a, size_t b) {
  require(in[a].dtype == in[b].dtype, in.op().name(), " cannot mix ", in[a].dtype, " and ",
          in[b].dtype);
}

void require_one_dtype(const Operands& in) {
  for (size_t i = 1; i < in.size(); ++i) require_same_dtype(in, 0, i);
}

void require_shape(const Operands& in, size_t index, std::string_view role, const Extents& shape) {
  require(index >= in.size() || in[index].shape == shape, "the ", role, " of ", in.op().name(),
          " has shape ", Shown{in, in[std::min(index, in.size() - 1)].shape}, ", not ",
          Shown{in, shape});
}

void require_indices(const Operands& in, size_t index) {
  const DType dtype = in[index].dtype;
  require(dtype == DType::i32 || dtype == DType::i64, "indices are i32 or i64, not ", dtype);
}

void require_broadcasts_to(const Operands& in, const Extents& from, const Extents& to) {
  const auto fits = [](graft_extent a, graft_extent b) { return a == b || a == 1; };
  require(from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), fits),
          "shape ", Shown{in, from}, " does not broadcast to ", Shown{in, to});
}

// The first operand's shape, which the others broadcast to.
Extents leading_shape(const Operands& in) {
  for (size_t i = 1; i < in.size(); ++i) require_broadcasts_to(in, in[i].shape, in[0].shape);
  return in[0].shape;
}

Extents broadcast_shapes(const Operands& in, const Extents& a, const Extents& b) {
  Extents shape = a.size() >= b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const graft_extent x = a[a.size() - i];
    const graft_extent y = b[b.size() - i];
    require(x == y || x == 1 || y == 1, "shapes ", Shown{in, a}, " and ", Shown{in, b},
            " do not broadcast");
    shape[shape.size() - i] = x == 1 ? y : x;
  }
  return shape;
}

Extents common_shape(const Operands& in) {
  Extents shape = in[0].shape;
  for (size_t i = 1; i < in.size(); ++i) shape = broadcast_shapes(in, shape, in[i].shape);
  return shape;
}

size_t checked_axis(const Operands& in, int64_t axis) {
  require(axis >= 0 && std::cmp_less(axis, in[0].shape.size()), "a tensor of rank ",
          in[0].shape.size(), " has no axis ", axis);
  return axis;
}

size_t axis_of(const Operands& in) { return checked_axis(in, in.op().get_int("axis")); }

const Dims& list_of(const Operands& in, std::string_view name, size_t count) {
  const Dims& list = in.op().get_ints(name);
  require(list.size() == count, "'", name, "' of ", in.op().name(), " has length ", list.size(),
          ", not ", count);
  return list;
}

graft_extent sum(const Operands& in, graft_extent a, graft_extent b) {
  return in.extents().combine(GRAFT_EXTENT_ADD, a, b);
}

bool has_form(const Type& type, DType dtype, size_t rank) {
  return type.dtype == dtype && type.shape.size() == rank;
}

// A body is run like a model, which checks the extents. Types and ranks are checked here.
void require_takes(const Operands& in, const Graph& body, size_t first) {
  require(first + body.inputs().size() <= in.size(), "a body of ", in.op().name(),
          " has too many inputs");
  for (const graft_value input : body.inputs()) {
    const Type& type = body.type(input);
    require(has_form(in[first], type.dtype, type.shape.size()), "operand ", first, " of ",
            in.op().name(), " does not fit its body's input");
    ++first;
  }
}

// The outputs of `body` from the one at `first` on, in the shapes that the node states.
Types stated_results(const Operands& in, const Graph& body, size_t first) {
  const Extents& shapes = in.op().get_ints("shapes");
  Types types;
  size_t end = 0;
  for (size_t i = first; i < body.outputs().size(); ++i) {
    const Type& type = body.type(body.outputs()[i]);
    const size_t begin = std::exchange(end, end + type.shape.size());
    require(end <= shapes.size(), "'shapes' of ", in.op().name(), " is too short");
    types.push_back({type.dtype, part(shapes, begin, end)});
  }
  require(!types.empty(), in.op().name(), " has no result");
  list_of(in, "shapes", end);
  return types;
}

size_t spatial_rank(const Operands& in) {
  const size_t rank = in[0].shape.size();
  require(rank >= 3, in.op().name(), " takes a tensor of rank 3 to 5, not ", rank);
  if (rank > 5) throw unsupported(in.op().name(), " takes 1 to 3 spatial axes, not ", rank - 2);
  return rank - 2;
}

// The output of a window that slides over the first operand, or with `is_transposed` spreads it.
Types slide(const Operands& in, graft_extent channels, const Dims& window, bool is_transposed) {
  const Dims& strides = list_of(in, "strides", window.size());
  const Dims& dilations = list_of(in, "dilations", window.size());
  const Dims& before = list_of(in, "pads_before", window.size());
  const Dims& after = list_of(in, "pads_after", window.size());
  ExtentTable& extents = in.extents();
  Extents shape{in[0].shape[0], channels};
  for (size_t i = 0; i < window.size(); ++i) {
    require(window[i] > 0, "the window ", window, " is not positive");
    require(strides[i] > 0, "the strides ", strides, " are not positive");
    require(dilations[i] > 0, "the dilations ", dilations, " are not positive");
    const graft_extent cells = in[0].shape[i + 2];
    const int64_t span = checked_add(checked_mul(window[i] - 1, dilations[i]), 1);
    const int64_t pads = before[i] + after[i];
    if (is_transposed) {
      shape.push_back(extents.affine(cells, strides[i], checked_add(span, -strides[i] - pads)));
      continue;
    }
    require(before[i] >= 0 && after[i] >= 0, "the pads of ", in.op().name(), " are negative");
    const int64_t padded = checked_add(std::min(extents.bounds(cells).max, kMaxExtent), pads);
    require(cells == 0 || padded >= span, "a window of ", span, " cells does not fit the ", padded,
            " cells of axis ", i + 2);
    const graft_extent reach = extents.affine(cells, 1, pads + strides[i] - span);
    shape.push_back(extents.combine(GRAFT_EXTENT_FLOOR_DIV, reach, strides[i]));
  }
  return {{in[0].dtype, shape}};
}

Types convolve(const Operands& in, bool is_transposed) {
  require_one_dtype(in);
  const size_t rank = spatial_rank(in) + 2;
  const Extents& weights = in[1].shape;
  require(weights.size() == rank, "the weights have rank ", weights.size(), ", not ", rank);
  const graft_extent channels = in[0].shape[1];
  if (channels < 0 || !in[1].is_static())
    throw unsupported("the channels and window of ", in.op().name(), " cannot be open dimensions");
  const int64_t groups = in.op().get_int("groups");
  require(groups > 0 && channels % groups == 0, "group ", groups, " does not divide ", channels,
          " channels");
  const int64_t grouped = checked_mul(weights[1], groups);
  const int64_t taken = is_transposed ? weights[0] : grouped;
  const int64_t made = is_transposed ? grouped : weights[0];
  require(taken == channels, "the weights ", weights, " take ", taken,
          " channels, but the input has ", channels);
  require(made % groups == 0, "group ", groups, " does not divide ", made, " output channels");
  require_shape(in, 2, "bias", {made});
  return slide(in, made, part(weights, 2, rank), is_transposed);
}

}  // namespace

Types elementwise(const Operands& in) {
  require_one_dtype(in);
  return {{in[0].dtype, common_shape(in)}};
}

Types comparison(const Operands& in) {
  require_one_dtype(in);
  return {{DType::boolean, common_shape(in)}};
}

Types select(const Operands& in) {
  require_same_dtype(in, 1, 2);
  return {{in[1].dtype, common_shape(in)}};
}

Types cast(const Operands& in) { return {{*parse_dtype(in.op().get_string("to")), in[0].shape}}; }

Types bitcast(const Operands& in) {
  Types types = cast(in);
  const DType to = types[0].dtype;
  require(to != DType::boolean && bit_width(to) == bit_width(in[0].dtype), "the bits of ",
          in[0].dtype, " cannot be read as ", to);
  return types;
}

Types wrap_index(const Operands& in) {
  list_of(in, "extent", 1);
  return {{DType::i64, in[0].shape}};
}

Types reshape(const Operands& in) {
  const Type type{in[0].dtype, in.op().get_ints("shape")};
  ExtentTable& extents = in.extents();
  const graft_extent from = extents.product(in[0].shape);
  const graft_extent to = extents.product(type.shape);
  require(from == to || (!extents.always_exceeds(from, to) && !extents.always_exceeds(to, from)),
          "shape ", Shown{in, in[0].shape}, " cannot be reshaped to ", Shown{in, type.shape});
  return {type};
}

Types transpose(const Operands& in) {
  const Dims& perm = list_of(in, "perm", in[0].shape.size());
  Extents shape;
  for (const int64_t axis : perm) {
    require(std::ranges::count(perm, axis) == 1, perm, " is no permutation");
    shape.push_back(in[0].shape[checked_axis(in, axis)]);
  }
  return {{in[0].dtype, shape}};
}

Types broadcast(const Operands& in) {
  const Extents& shape = in.op().get_ints("shape");
  require_broadcasts_to(in, in[0].shape, shape);
  return {{in[0].dtype, shape}};
}

Types slice(const Operands& in) {
  const Extents& whole = in[0].shape;
  const Extents& starts = list_of(in, "starts", whole.size());
  const Extents& shape = list_of(in, "shape", whole.size());
  const Dims& steps = list_of(in, "steps", whole.size());
  require(std::ranges::count(steps, 0) == 0, "a step of slice is 0");
  ExtentTable& extents = in.extents();
  const bool may_be_empty = std::ranges::any_of(
      shape, [&](graft_extent extent) { return extents.bounds(extent).min <= 0; });
  for (size_t i = 0; i < whole.size() && !may_be_empty; ++i) {
    const int64_t stride = std::abs(steps[i]);
    const graft_extent distance = extents.affine(shape[i], stride, -stride);
    const graft_extent highest = steps[i] > 0 ? sum(in, starts[i], distance) : starts[i];
    require(!extents.always_exceeds(sum(in, highest, 1), whole[i]) &&
                (steps[i] > 0 || !extents.always_exceeds(distance, starts[i])),
            "the slice leaves axis ", i, " of shape ", Shown{in, whole});
  }
  return {{in[0].dtype, shape}};
}

Types pad(const Operands& in) {
  require_one_dtype(in);
  require_shape(in, 1, "value", {});
  Extents shape = in[0].shape;
  const Extents& before = list_of(in, "before", shape.size());
  const Extents& after = list_of(in, "after", shape.size());
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = sum(in, sum(in, before[i], after[i]), shape[i]);
  return {{in[0].dtype, shape}};
}

Types concatenate(const Operands& in) {
  require_one_dtype(in);
  const size_t axis = axis_of(in);
  Extents shape = in[0].shape;
  for (size_t i = 1; i < in.size(); ++i) {
    Extents other = in[i].shape;
    const graft_extent length = axis < other.size() ? std::exchange(other[axis], shape[axis]) : 0;
    require(other == shape, "shapes ", Shown{in, in[0].shape}, " and ", Shown{in, in[i].shape},
            " cannot be joined along axis ", axis);
    shape[axis] = sum(in, shape[axis], length);
  }
  return {{in[0].dtype, shape}};
}

Types gather(const Operands& in) {
  require_indices(in, 1);
  const Extents& x = in[0].shape;
  const size_t axis = axis_of(in);
  return {{in[0].dtype, join(join(part(x, 0, axis), in[1].shape), part(x, axis + 1, x.size()))}};
}

Types scatter(const Operands& in) {
  require_indices(in, 1);
  require_same_dtype(in, 0, 2);
  checked_axis(in, 0);
  require(in[1].shape.size() == 1, "the indices of scatter have rank ", in[1].shape.size(),
          ", not 1");
  require_shape(in, 2, "update", join(in[1].shape, part(in[0].shape, 1, in[0].shape.size())));
  require(in[0].dtype != DType::boolean || in.op().get_string("combine") == "replace",
          "scatter can only replace bool elements");
  return {in[0]};
}

Types iota(const Operands& in) { return {{DType::i64, list_of(in, "shape", 1)}}; }

Types extent(const Operands& in) {
  list_of(in, "value", 1);
  return {{DType::i64, {}}};
}

Types reduce(const Operands& in) {
  require(is_float(in[0].dtype) || in.op().get_string("kind") != "mean",
          "a mean takes floats, not ", in[0].dtype);
  const Dims& axes = in.op().get_ints("axes");
  require(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(), "the axes ", axes,
          " do not ascend");
  Type type = in[0];
  for (const int64_t axis : axes) type.shape[checked_axis(in, axis)] = 1;
  return {type};
}

Types along_axis(const Operands& in) {
  axis_of(in);
  return {in[0]};
}

Types top_k(const Operands& in) {
  const size_t axis = axis_of(in);
  const int64_t k = in.op().get_int("k");
  const int64_t largest = in.op().get_int("largest");
  require(largest == 0 || largest == 1, "'largest' of top_k is ", largest, ", not 0 or 1");
  Extents shape = in[0].shape;
  require(k >= 0 && !in.extents().always_exceeds(k, shape[axis]), "axis ", axis, " of shape ",
          Shown{in, shape}, " has no top ", k);
  shape[axis] = k;
  return {{in[0].dtype, shape}, {DType::i64, shape}};
}

Types sort(const Operands& in) {
  axis_of(in);
  const int64_t largest = in.op().get_int("largest");
  require(largest == 0 || largest == 1, "'largest' of sort is ", largest, ", not 0 or 1");
  return {{DType::i64, in[0].shape}};
}

Types rank_rows(const Operands& in) {
  require(in[0].shape.size() == 2, "rank_rows takes a matrix, not ", Shown{in, in[0].shape});
  return {{DType::i64, {in[0].shape[0]}}};
}

Types suppress_boxes(const Operands& in) {
  const Extents& scores = in[1].shape;
  require(has_form(in[1], in[0].dtype, 3), "the scores of suppress_boxes need rank 3 and ",
          in[0].dtype);
  require_shape(in, 0, "tensor of boxes", {scores[0], scores[2], 4});
  require(has_form(in[2], DType::i64, 0), "the limit of suppress_boxes is one i64");
  for (size_t i = 3; i < in.size(); ++i)
    require(has_form(in[i], in[0].dtype, 0), "a threshold of suppress_boxes is one ", in[0].dtype);
  return {{DType::i64, scores}};
}

Types branch(const Operands& in) {
  const Bodies& bodies = in.op().bodies();
  require(bodies.size() == 2, "if takes two bodies, not ", bodies.size());
  require_shape(in, 0, "condition", {});
  const size_t first_count = bodies[0]->inputs().size();
  require_takes(in, *bodies[0], 1);
  require_takes(in, *bodies[1], 1 + first_count);
  require(in.size() == 1 + first_count + bodies[1]->inputs().size(), "if has too many operands");
  Types types = stated_results(in, *bodies[0], 0);
  require(types == stated_results(in, *bodies[1], 0),
          "the branches give results of different types or ranks");
  return types;
}

Types loop(const Operands& in) {
  const Bodies& bodies = in.op().bodies();
  require(bodies.size() == 1, "loop takes one body, not ", bodies.size());
  require(has_form(in[0], DType::i64, 0) && has_form(in[1], DType::boolean, 0),
          "loop starts with one i64 and one bool");
  const Graph& body = *bodies[0];
  require_takes(in, body, 0);
  require(in.size() == body.inputs().size(), "loop has too many operands");
  require(body.outputs().size() < in.size(), "the body of loop has too many outputs");
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const Type& type = body.type(body.outputs()[i]);
    require(has_form(in[i + 1], type.dtype, type.shape.size()),
            "the loop changes the type or rank of operand ", i + 1);
  }
  return stated_results(in, body, 1);
}

Types matmul(const Operands& in) {
  require_one_dtype(in);
  const Extents& a = in[0].shape;
  const Extents& b = in[1].shape;
  require(a.size() >= 2 && b.size() >= 2 && a.back() == b[b.size() - 2], "shapes ", Shown{in, a},
          " and ", Shown{in, b}, " cannot be multiplied as matrices");
  require_shape(in, 2, "bias", {b.back()});
  const Extents batch = broadcast_shapes(in, part(a, 0, a.size() - 2), part(b, 0, b.size() - 2));
  return {{in[0].dtype, join(batch, {a[a.size() - 2], b.back()})}};
}

Types conv(const Operands& in) { return convolve(in, /*is_transposed=*/false); }
Types conv_transpose(const Operands& in) { return convolve(in, /*is_transposed=*/true); }

Types pool(const Operands& in) {
  const std::string& kind = in.op().get_string("kind");
  require(is_float(in[0].dtype) || kind == "max", "a pool of kind ", kind, " takes floats, not ",
          in[0].dtype);
  const Dims& window = list_of(in, "window", spatial_rank(in));
  return slide(in, in[0].shape[1], window, /*is_transposed=*/false);
}

Types batch_norm(const Operands& in) {
  require_one_dtype(in);
  size_t index = 0;
  for (const std::string_view role : {"scale", "bias", "mean", "variance"})
    require_shape(in, ++index, role, {in[0].shape[axis_of(in)]});
  return {in[0]};
}

Types normalization(const Operands& in) {
  require_one_dtype(in);
  axis_of(in);
  return {{in[0].dtype, leading_shape(in)}};
}

Types attention(const Operands& in) {
  require_one_dtype(in);
  const Extents& q = in[0].shape;
  const size_t rank = q.size();
  require(rank >= 2 && in[1].shape.size() == rank && in[2].shape.size() == rank,
          "the query, key and value of attention need one rank of 2 or more");
  const Extents batch = part(q, 0, rank - 2);
  const graft_extent keys = in[1].shape[rank - 2];
  const graft_extent width = in[2].shape.back();
  require_shape(in, 1, "key", join(batch, {keys, q.back()}));
  require_shape(in, 2, "value", join(batch, {keys, width}));
  if (in.size() == 4) require_broadcasts_to(in, in[3].shape, join(batch, {q[rank - 2], keys}));
  return {{in[0].dtype, join(batch, {q[rank - 2], width})}};
}

Types quantize(const Operands& in) {
  require_same_dtype(in, 0, 1);
  const DType to = in[2].dtype;
  require(is_integer(to) && bit_width(to) <= 16,
          "the zero point of quantize is an integer of 8 or 16 bits, not ", to);
  return {{to, leading_shape(in)}};
}

Types dequantize(const Operands& in) {
  require_same_dtype(in, 0, 2);
  require(is_float(in[1].dtype), "the scale of dequantize is a float, not ", in[1].dtype);
  return {{in[1].dtype, leading_shape(in)}};
}

}  // namespace graft::host::infer
