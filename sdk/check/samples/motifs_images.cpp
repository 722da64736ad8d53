#include <algorithm>
#include <numeric>

#include "samples/motifs.hpp"

namespace graft::samples {
namespace {

size_t spatial_rank(const Value& x) {
  require(x.rank() >= 3 && x.rank() <= 5 && x.dtype != DType::boolean);
  return x.dims.size() - 2;
}

Dims spatial_axes(const Value& x) {
  Dims axes(spatial_rank(x));
  std::iota(axes.begin(), axes.end(), 2);
  return axes;
}

struct Geometry {
  // A window of `taps` along each axis that keeps the size at stride 1.
  Geometry(size_t rank, int64_t taps, int64_t stride = 1)
      : window(rank, taps),
        strides(rank, stride),
        dilations(rank, 1),
        before(rank, taps / 2),
        after(rank, taps / 2) {}

  int64_t span(size_t axis) const { return ((window[axis] - 1) * dilations[axis]) + 1; }
  std::string attributes() const {
    return concat("strides = ", strides, ", dilations = ", dilations, ", pads_before = ", before,
                  ", pads_after = ", after);
  }

  Dims window, strides, dilations, before, after;
};

Geometry any_geometry(Builder& g, size_t rank) {
  const int64_t taps = rank == 3 ? g.pick({1, 2, 3}) : g.pick({1, 1, 2, 3, 3, 3, 3, 5, 7});
  Geometry geometry(rank, taps, g.pick({1, 1, 2}));
  if (g.chance(0.2)) geometry.before = geometry.after = Dims(rank, 0);
  if (g.chance(0.6)) return geometry;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (g.chance(0.5)) geometry.window[axis] = g.integer(1, 4);
    geometry.strides[axis] = g.pick({1, 1, 2, 3});
    geometry.dilations[axis] = g.pick({1, 1, 2, 3});
    geometry.before[axis] = g.integer(0, 3);
    geometry.after[axis] = g.integer(0, 3);
  }
  return geometry;
}

void require_fit(const Value& x, const Geometry& geometry) {
  for (size_t axis = 0; axis < spatial_rank(x); ++axis)
    require(x.dims[axis + 2] + geometry.before[axis] + geometry.after[axis] >= geometry.span(axis));
}

Value apply_filters(Builder& g, const std::string& op, const Value& x, Dims weight_dims,
                    int64_t filters, int64_t groups, const Geometry& geometry) {
  weight_dims.insert(weight_dims.end(), geometry.window.begin(), geometry.window.end());
  const int64_t depth = x.dims[1] / groups * element_count(geometry.window);
  std::vector<Value> operands = {x, g.weights(x.dtype, weight_dims, depth)};
  if (g.chance(0.6)) operands.push_back(g.parameter(g.tensor(x.dtype, {filters})));
  // Shared weights must survive a fold into one of their users.
  if (g.chance(0.07))
    g.add(op, {g.sibling(x), operands[1]}, concat(geometry.attributes(), ", groups = ", groups));
  return g.add(op, operands, concat(geometry.attributes(), ", groups = ", groups));
}

Value conv(Builder& g, const Value& x, int64_t filters, const Geometry& geometry,
           int64_t groups = 1) {
  require(is_float(x.dtype) || x.dtype == DType::i32);
  require_fit(x, geometry);
  return apply_filters(g, "conv", x, {filters, x.dims[1] / groups}, filters, groups, geometry);
}

Value same_conv(Builder& g, const Value& x, int64_t filters, int64_t taps, int64_t groups = 1) {
  return conv(g, x, filters, Geometry(spatial_rank(x), taps), groups);
}

Value any_conv(Builder& g, const Value& x) {
  const Geometry geometry = any_geometry(g, spatial_rank(x));
  const int64_t channels = x.dims[1];
  if (channels == 0 || g.chance(0.55)) return conv(g, x, channel_count(g), geometry);
  if (g.chance(0.6)) return conv(g, x, channels * g.pick({1, 1, 1, 2}), geometry, channels);
  const int64_t groups = divisor_of(g, channels);
  return conv(g, x, groups * (groups > 4 ? g.integer(1, 3) : g.pick({1, 3, 8, 16, 17})), geometry,
              groups);
}

// The shape that Winograd's algorithm applies to, under any padding.
Value dense_3x3(Builder& g, const Value& x) {
  Geometry geometry(spatial_rank(x), 3);
  if (g.chance(0.3)) {
    for (Dims* side : {&geometry.before, &geometry.after}) {
      for (int64_t& count : *side) count = g.integer(0, 2);
    }
  }
  return conv(g, x, g.pick({16, 17, 32, 48, 64, 70}), geometry);
}

Value conv_transpose(Builder& g, const Value& x) {
  Geometry geometry = any_geometry(g, spatial_rank(x));
  require(is_float(x.dtype) && x.size() > 0 && x.size() < 6000);
  for (size_t axis = 0; axis < spatial_rank(x); ++axis) {
    if (g.chance(0.2)) (g.chance(0.7) ? geometry.after : geometry.before)[axis] = -g.integer(1, 2);
    require(((x.dims[axis + 2] - 1) * geometry.strides[axis]) + geometry.span(axis) >
            geometry.before[axis] + geometry.after[axis]);
  }
  const int64_t groups = g.chance(0.6) ? 1 : divisor_of(g, x.dims[1]);
  const int64_t per_group = groups == 1 ? g.pick({1, 3, 8, 16, 17}) : g.integer(1, 3);
  return apply_filters(g, "conv_transpose", x, {x.dims[1], per_group}, groups * per_group, groups,
                       geometry);
}

Value pool(Builder& g, const Value& x) {
  const Geometry geometry = any_geometry(g, spatial_rank(x));
  require_fit(x, geometry);
  const char* kind =
      is_float(x.dtype) ? g.pick({"max", "max", "average", "average", "sum"}) : "max";
  return g.add(
      "pool", {x},
      concat("kind = \"", kind, "\", window = ", geometry.window, ", ", geometry.attributes()));
}

// Of either sign, since a negative scale cannot cross a ReLU or a max pool.
Value factors(Builder& g, DType dtype, const Dims& dims) {
  return g.parameter(g.tensor(dtype, dims, g.chance(0.6) ? 0.5 : -1.5, 1.5));
}

Value batch_norm(Builder& g, const Value& x) {
  require(is_float(x.dtype) && x.rank() >= 2);
  const int64_t axis = g.chance(0.85) ? 1 : g.integer(0, x.rank() - 1);
  const Dims dims = {x.dims[axis]};
  const bool all_constant = g.chance(0.85);
  const auto vector = [&](double low, double high) {
    const Tensor data = g.tensor(x.dtype, dims, low, high);
    return all_constant ? g.constant(data) : g.parameter(data);
  };
  return g.add("batch_norm",
               {x, vector(g.pick({0.5, -1.5}), 1.5), vector(-1, 1), vector(-1, 1), vector(0.5, 2)},
               concat("axis = ", axis, ", epsilon = ", g.pick({1e-5, 0.25})));
}

Value scale_or_shift(Builder& g, const Value& x) {
  require(is_float(x.dtype));
  Dims dims(spatial_rank(x) + 1, 1);
  dims[0] = x.dims[1];
  if (g.chance(0.3)) dims.insert(dims.begin(), 1);
  if (g.chance(0.25)) dims = narrowed(g, x.dims);
  if (g.chance(0.1)) return g.add("div", {x, g.parameter(g.tensor(x.dtype, dims, 0.5, 2))});
  return commuted(g, g.pick({"mul", "mul", "add", "sub"}), x, factors(g, x.dtype, dims));
}

Value pad_borders(Builder& g, const Value& x) {
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (const int64_t axis : spatial_axes(x)) {
    before[axis] = g.integer(0, 2);
    after[axis] = g.integer(0, 2);
  }
  return g.add("pad", {x, g.scalar(x.dtype, g.pick({0, 0, 0, 1}))},
               concat("before = ", before, ", after = ", after));
}

Value add_sibling(Builder& g, const Value& x) { return commuted(g, "add", x, g.sibling(x)); }

// What passes fold into a convolution, and what backends fuse with it.
Value surroundings(Builder& g, Value x, int64_t most) {
  if (!is_float(x.dtype)) return x;
  for (int64_t count = g.integer(0, most); count > 0; --count)
    x = g.pick({batch_norm, batch_norm, scale_or_shift, scale_or_shift, activation, activation,
                add_sibling})(g, x);
  return g.tamed(x);
}

Value conv_block(Builder& g, const Value& x) {
  Value y = g.chance(0.3) ? surroundings(g, x, 2) : x;
  if (g.chance(0.12)) y = pad_borders(g, y);
  y = g.pick({any_conv, any_conv, any_conv, any_conv, dense_3x3, dense_3x3, conv_transpose})(g, y);
  return surroundings(g, y, 3);
}

Value pool_block(Builder& g, const Value& x) {
  const Value pooled = pool(g, g.chance(0.15) ? pad_borders(g, x) : x);
  return g.chance(0.4) ? surroundings(g, g.tamed(pooled), 2) : pooled;
}

Value residual(Builder& g, const Value& x) {
  const int64_t inner = channel_count(g);
  Value y = surroundings(g, same_conv(g, x, inner, g.pick({1, 3})), 2);
  if (g.chance(0.5)) y = surroundings(g, same_conv(g, y, inner, g.pick({3, 5}), inner), 2);
  y = surroundings(g, same_conv(g, y, x.dims[1], g.pick({1, 3})), 1);
  y = commuted(g, "add", y, g.chance(0.3) ? same_conv(g, x, x.dims[1], 1) : x);
  return g.chance(0.6) ? activation(g, y) : y;
}

Value global_average(Builder& g, const Value& x) {
  require(is_float(x.dtype) && x.size() > 0);
  const Dims axes = spatial_axes(x);
  if (g.chance(0.7)) return reduce(g, x, "mean", axes);
  const Dims window(x.dims.begin() + 2, x.dims.end());
  return g.add("pool", {x}, concat("kind = \"average\", window = ", window));
}

Value squeeze_excite(Builder& g, const Value& x) {
  const Value squeezed = activation(g, same_conv(g, global_average(g, x), channel_count(g), 1));
  const Value gate = g.add("sigmoid", {same_conv(g, squeezed, x.dims[1], 1)});
  const Value gated = commuted(g, "mul", x, gate);
  return g.chance(0.6) ? same_conv(g, gated, channel_count(g), 1) : gated;
}

Value branches(Builder& g, const Value& x) {
  require(spatial_rank(x) > 0);
  std::vector<Value> parts;
  for (int64_t count = g.integer(2, 3); count > 0; --count) {
    parts.push_back(
        g.chance(0.25) ? x : surroundings(g, same_conv(g, x, channel_count(g), g.pick({1, 3})), 1));
  }
  return surroundings(g, g.add("concat", parts, "axis = 1"), 1);
}

Value split_channels(Builder& g, const Value& x) {
  require(spatial_rank(x) > 0 && x.dims[1] > 1);
  Dims starts(x.rank(), 0);
  Dims shape = x.dims;
  shape[1] = g.pick({x.dims[1] / 2, g.integer(1, x.dims[1])});
  starts[1] = g.pick({int64_t{0}, x.dims[1] - shape[1]});
  return g.add("slice", {x}, concat("starts = ", starts, ", shape = ", shape));
}

Value shuffle_channels(Builder& g, const Value& x) {
  require(x.rank() == 4);
  const int64_t groups = divisor_of(g, x.dims[1]);
  const Value split = reshape(g, x, {x.dims[0], groups, x.dims[1] / groups, x.dims[2], x.dims[3]});
  return reshape(g, transpose(g, split, {0, 2, 1, 3, 4}), x.dims);
}

Value upsample(Builder& g, const Value& x) {
  require(x.rank() == 4);
  const Dims& d = x.dims;
  const Value cells = reshape(g, x, {d[0], d[1], d[2], 1, d[3], 1});
  const Value repeated =
      g.add("broadcast", {cells}, concat("shape = ", Dims{d[0], d[1], d[2], 2, d[3], 2}));
  return reshape(g, repeated, {d[0], d[1], d[2] * 2, d[3] * 2});
}

Value to_tokens(Builder& g, const Value& x) {
  require(spatial_rank(x) > 0 && x.size() > 0);
  const Value flat = reshape(g, x, {x.dims[0], x.dims[1], x.size() / x.dims[0] / x.dims[1]});
  return transpose(g, flat, {0, 2, 1});
}

Value classifier(Builder& g, const Value& x) {
  require(is_float(x.dtype) && spatial_rank(x) > 0 && x.size() > 0);
  const Value features = g.chance(0.7) ? global_average(g, x) : x;
  const int64_t depth = features.size() / x.dims[0];
  const Value flat = reshape(g, features, {x.dims[0], depth});
  const Value scores =
      g.add("matmul", {flat, g.weights(x.dtype, {depth, channel_count(g)}, depth)});
  return g.chance(0.4) ? batch_norm(g, scores) : scores;
}

}  // namespace

Motifs image_motifs() {
  return {{20, conv_block},      {6, pool_block}, {5, residual},       {3, squeeze_excite},
          {4, branches},         {2, batch_norm}, {2, scale_or_shift}, {2, split_channels},
          {1, shuffle_channels}, {1, upsample},   {1, to_tokens},      {2, classifier}};
}

}  // namespace graft::samples
