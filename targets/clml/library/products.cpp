// Convolutions and matrix products.
#include <algorithm>

#include "clml/library/recipes.hpp"
#include "clml/library/tiles.hpp"

namespace graft::clml {
namespace {

Matrix matrix_of(const View& rows, int64_t inner) {
  return {rows.start, rows.pitch(inner).value()};
}

// `x` itself if it has all that the windows read, and its channels are contiguous.
View padded(Builder& b, const View& x, Pair window) {
  const Pair before = b.pair("pads_before");
  const Pair stride = b.pair("strides");
  const Pair dilation = b.pair("dilations");
  const Pair out = b.output().size();
  const Pair reach{((out.x - 1) * stride.x) + ((window.x - 1) * dilation.x) + 1,
                   ((out.y - 1) * stride.y) + ((window.y - 1) * dilation.y) + 1};
  if (before.x == 0 && before.y == 0 && reach.x <= x.size().x && reach.y <= x.size().y &&
      x.is_contiguous_along(1))
    return x;
  const View copy = b.temporary({x.dims[0], x.dims[1], reach.y, reach.x}, 1);
  const int64_t run = b.tiles().suit_cpu ? reach.x : 1;
  b.launch({"pad"}, x.dims[0] * reach.y * divide_up(reach.x, run),
           {x.start, copy.start, x.size(), x.steps(), x.dims[1], reach, before, run});
  return copy;
}

}  // namespace

// A row's terms go by tap, and then by channel.
Cells cells_of_convolution(Builder& b, const View& image) {
  const Dims w = b.shape_of("weights");
  const Pair window{w.at(3), w.at(2)};
  const int64_t channels = w[1];
  const View x = padded(b, image, window);
  const View y = b.output();
  if (const auto pitch = x.pitch(1); pitch && window.area() == 1 && x.size().x == y.size().x &&
                                     x.size().y == y.size().y && b.pair("strides").area() == 1)
    return Cells::of({x.start, *pitch}, channels);
  const Pair stride = b.pair("strides");
  const Pair dilation = b.pair("dilations");
  // A step that is never taken may be too long for an int.
  const Pair step{y.size().x > 1 ? stride.x * x.strides[3] : 0,
                  y.size().y > 1 ? stride.y * x.strides[2] : 0};
  Cells cells{x.start, y.size(), {step.x, step.y, x.strides[0], channels}, {}};
  const bool are_taps_neighbours = dilation.x * x.strides[3] == channels;
  for (int64_t down = 0; down < window.y; ++down) {
    for (int64_t across = 0; across < (are_taps_neighbours ? 1 : window.x); ++across) {
      cells.offsets.push_back(static_cast<cl_int>((down * dilation.y * x.strides[2]) +
                                                  (across * dilation.x * x.strides[3])));
    }
  }
  return cells;
}

ProductShape shape_of_convolution(const Builder& b) {
  const Dims w = b.shape_of("weights");
  const Dims y = b.output().dims;
  const int64_t groups = b.integer("groups");
  return {groups, element_count(y) / y[1], element_count(w) / w[0], w[0] / groups};
}

cl_mem upload_filters(Builder& b, Tile tile) {
  const ProductShape shape = shape_of_convolution(b);
  const int64_t channels = b.shape_of("weights").at(1);
  const float* weights = b.parameter("weights");
  return b.upload(pack(shape, tile.columns, [&](int64_t group, int64_t filter, int64_t k) {
    return weights[(((group * shape.filters) + filter) * shape.depth) +
                   (k % channels * (shape.depth / channels)) + (k / channels)];
  }));
}

void conv2d(Builder& b) {
  if (try_winograd(b)) return;
  const ProductShape shape = shape_of_convolution(b);
  const Tile tile = choose_tile(b, shape);
  View x = b.input();
  const std::optional<View> scale = b.fused_input("input_scale");
  // A kernel may scale the weights instead, which rounds in another place.
  const bool scales_on_the_way =
      scale && b.has("approximate") && x.dims[0] == 1 && scale->is_contiguous_along(1);
  if (scale && !scales_on_the_way) {
    x = b.temporary(x.dims, 1);
    b.combine(kMultiply, b.input(), *scale, x);
  }
  Cells cells = cells_of_convolution(b, x);
  if (scales_on_the_way) cells.factors = scale->start;
  launch_product(b, shape, tile, cells, upload_filters(b, tile), matrix_of(b.output(), 1),
                 b.epilogue(1));
}

void conv2d_transpose(Builder& b) {
  const Dims w = b.shape_of("weights");
  const View x = b.input();
  const View y = b.output();
  const int64_t groups = b.integer("groups");
  const int64_t channels = w[0] / groups;
  const int64_t filters = w[1];
  const Pair window{w.at(3), w.at(2)};
  const float* weights = b.parameter("weights");
  const std::vector<float> packed =
      pack({groups, 1, window.area() * channels, filters}, b.tiles().lanes,
           [&](int64_t group, int64_t filter, int64_t k) {
             const int64_t channel = (group * channels) + (k % channels);
             return weights[(((channel * filters) + filter) * window.area()) + (k / channels)];
           });
  const Pair out = y.size();
  const Pair stride = b.pair("strides");
  const int64_t run = b.tiles().suit_cpu ? 4 : 2;
  const int64_t runs = divide_up(out.x, stride.x * run) * std::min(stride.x, out.x);
  b.launch({"convolve_transposed", {{"RUN", run}}},
           x.dims[0] * groups * divide_up(filters, b.tiles().lanes) * out.y * runs,
           Arguments{x.start, y.start, b.upload(packed), groups, channels, filters, x.size(),
                     x.steps(), out, y.pitch(1).value(), window, stride, b.pair("dilations"),
                     b.pair("pads_before")} +
               b.epilogue(1));
}

void dense(Builder& b) {
  const View y = b.output();
  const int64_t last = std::ssize(y.dims) - 1;
  const int64_t inner = std::ssize(b.input().dims) - 1;
  const int64_t columns = y.dims.back();
  const ProductShape shape{1, element_count(y.dims) / columns, b.input().dims.back(), columns};
  const float* weights = b.parameter("weights");

  // CLBlast takes the whole scratch memory, and rows that do not overlap.
  if (b.input().pitch(inner) >= shape.depth) {
    const std::optional<View> residual = b.fused_input("residual");
    const std::array<size_t, 3> size{static_cast<size_t>(shape.rows),
                                     static_cast<size_t>(shape.depth),
                                     static_cast<size_t>(columns)};
    const auto prepare = [&] {
      if (residual) b.copy(*residual, y);
      return b.upload(std::span(weights, shape.depth * columns));
    };
    if (b.instance().add_clblast(b.op(), size, matrix_of(b.input(), inner), prepare,
                                 matrix_of(y, last), residual.has_value())) {
      const auto is_given = [&](std::string_view name) { return b.has(name); };
      if (b.parameter("bias") || std::ranges::any_of(kActivations, is_given))
        finish_rows(b, y, last);
      return;
    }
  }

  const Tile tile = choose_tile(b, shape);
  const Cells cells = Cells::of(matrix_of(b.as_rows(b.input(), inner), inner));
  cl_mem packed = b.upload(pack(shape, tile.columns, [&](int64_t, int64_t column, int64_t k) {
    return weights[(k * columns) + column];
  }));
  launch_product(b, shape, tile, cells, packed, matrix_of(y, last), b.epilogue(last));
}

}  // namespace graft::clml
