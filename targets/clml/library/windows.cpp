// Depthwise convolutions and pools.
#include <algorithm>

#include "clml/library/recipes.hpp"
#include "clml/library/tiles.hpp"

namespace graft::clml {
namespace {

// The convolution that yields the input gets kernels of its own.
void produce_apart(Builder& b) {
  std::optional<Builder> producer = b.producer();
  if (!producer) return;
  const View image = b.temporary(b.input().dims, 1);
  producer->write_to(image);
  conv2d(*producer);
  b.read_from(image);
}

// The rows of a strip, or 0 if the window had better not take in its producer.
int64_t choose_strip(const Builder& b, const Builder& producer, Tile tile, Pair window) {
  // Deeper products gain more from blocks of their own, or from Winograd's algorithm.
  constexpr int64_t kMostDepth = 256;
  const Tiles& tiles = b.tiles();
  const View x = b.input();
  const ProductShape shape = shape_of_convolution(producer);
  const bool may_take_winograd = producer.shape_of("weights")[1] >= tiles.lanes &&
                                 shape.depth > producer.shape_of("weights")[1];
  const int64_t last_panel = ((x.dims[1] - 1) % tile.columns) + 1;
  if (!tiles.suit_cpu || producer.parameter("mean") || shape.groups != 1 || may_take_winograd ||
      shape.depth > kMostDepth || last_panel < tiles.lanes)
    return 0;
  const int64_t room = std::min(tiles.local_floats / 2, kSecondCache / 2) / tile.columns;
  const int64_t lines = (room - tile.rows) / x.size().x;
  const int64_t span = ((window.y - 1) * b.pair("dilations").y) + 1;
  const int64_t height = b.output().size().y;
  if (lines < std::min(span, x.size().y)) return 0;
  const int64_t rows = lines >= x.size().y ? height : ((lines - span) / b.pair("strides").y) + 1;
  // Each strip makes its first lines anew, so there are only as many as the threads need.
  const int64_t others = x.dims[0] * divide_up(x.dims[1], tile.columns);
  int64_t strips = divide_up(height, rows);
  while (strips < height / span && others * strips < 4 * tiles.threads) ++strips;
  return rows < std::min(span, height) ? 0 : divide_up(height, strips);
}

void slide(Builder& b, Kind kind, Pair window, cl_mem weights) {
  const Tiles& tiles = b.tiles();
  const View y = b.output();
  const Pair in = b.input().size();
  const int64_t channels = y.dims[1];
  const Pair stride = b.pair("strides");
  const Pair dilation = b.pair("dilations");
  // The usual windows get kernels of their own, which load each cell once for a whole run.
  const bool is_usual = kind != kAverage && (window.x == 3 || window.x == 5) && stride.x <= 2 &&
                        dilation.x == 1 && channels >= tiles.lanes;
  const int64_t run = tiles.suit_cpu ? 7 : 2;
  Kernel kernel{"slide",
                {{"KIND", kind},
                 {"RUN", run},
                 {"TAPS", is_usual ? window.x : 0},
                 {"STRIDE", is_usual ? stride.x : 0},
                 {"NARROW", channels < tiles.lanes}}};
  const Arguments shared = Arguments{weights,
                                     in,
                                     channels,
                                     y.size(),
                                     y.pitch(1).value(),
                                     window,
                                     stride,
                                     dilation,
                                     b.pair("pads_before")} +
                           b.epilogue(1);

  if (std::optional<Builder> producer = b.producer()) {
    const ProductShape shape = shape_of_convolution(*producer);
    const Tile tile = choose_tile(b, shape);
    if (const int64_t rows = choose_strip(b, *producer, tile, window); rows > 0) {
      const int64_t lines =
          std::min(in.y, ((rows - 1) * stride.y) + ((window.y - 1) * dilation.y) + 1);
      const LocalMemory strip{round_up(lines * in.x, tile.rows) * tile.columns * sizeof(float)};
      const Cells cells = cells_of_convolution(*producer, producer->input());
      kernel.helpers = "product";
      kernel.macros.merge(tile.macros());
      kernel.macros["IN_STRIPS"] = 1;
      return b.launch(kernel,
                      y.dims[0] * divide_up(y.size().y, rows) * divide_up(channels, tile.columns),
                      Arguments{cells.start, y.start, strip, rows, upload_filters(*producer, tile),
                                producer->upload_terms(channels)} +
                          producer->activation() + cells.arguments(b, shape.depth) + shared);
    }
  }

  produce_apart(b);
  const View x = b.input().is_contiguous_along(1) ? b.input() : b.as_rows(b.input(), 1);
  const Pair all{divide_up(y.size().x, run), std::max<int64_t>(channels / tiles.lanes, 1)};
  const int64_t lines = y.dims[0] * y.size().y;
  const int64_t parts = lines < 8 * tiles.threads ? tiles.threads : 1;
  const Pair each = tiles.suit_cpu ? Pair{all.x, divide_up(all.y, parts)} : Pair{1, 1};
  b.launch(kernel, lines * divide_up(all.x, each.x) * divide_up(all.y, each.y),
           Arguments{x.start, y.start, x.steps(), each} + shared);
}

}  // namespace

void depthwise_conv2d(Builder& b) {
  const Dims w = b.shape_of("weights");
  // Several filters for each channel are groups like any other.
  if (w[0] != b.input().dims[1]) {
    produce_apart(b);
    return conv2d(b);
  }
  const Pair window{w.at(3), w.at(2)};
  const int64_t pitch = Builder::term_pitch(w[0]);
  const float* weights = b.parameter("weights");
  std::vector<float> by_tap(window.area() * pitch);
  for (int64_t i = 0; i < element_count(w); ++i)
    by_tap[(i % window.area() * pitch) + (i / window.area())] = weights[i];
  slide(b, kWeightedSum, window, b.upload(by_tap));
}

void max_pool2d(Builder& b) { slide(b, kMaximum, b.pair("window"), nullptr); }

void average_pool2d(Builder& b) {
  const Pair window = b.pair("window");
  const Pair in = b.input().size();
  const Pair out = b.output().size();
  std::vector<float> counts;
  for (const auto axis : {&Pair::y, &Pair::x}) {
    const int64_t dilation = b.pair("dilations").*axis;
    for (int64_t i = 0; i < out.*axis; ++i) {
      const int64_t start = (i * (b.pair("strides").*axis)) - (b.pair("pads_before").*axis);
      const auto taps_before = [&](int64_t cell) {
        return std::min(divide_up(std::max<int64_t>(cell - start, 0), dilation), window.*axis);
      };
      counts.push_back(static_cast<float>(taps_before(in.*axis) - taps_before(0)));
    }
  }
  slide(b, kAverage, window, b.upload(counts));
}

// In rounds, each of which folds parts of what the last has left. That gives a GPU threads, and
// keeps the rounding error of a long sum small.
void global_pool2d(Builder& b, Kind kind) {
  const int64_t most_cells = b.tiles().suit_cpu ? 4096 : 64;
  View x = b.as_rows(b.input(), 1);
  const int64_t images = x.dims[0];
  const int64_t channels = x.dims[1];
  const auto divisor = static_cast<float>(kind == kAverage ? x.size().area() : 1);
  for (int64_t parts = 0; parts != 1;) {
    const int64_t cells = x.size().area();
    parts = divide_up(cells, most_cells);
    const View y = parts == 1 ? b.output() : b.temporary({images, channels, parts, 1}, 1);
    b.launch({"fold_cells"}, images * parts * divide_up(channels, b.tiles().lanes),
             {x.start, y.start, kind, cells, parts, channels,
              Pair{x.pitch(1).value(), y.pitch(1).value()}, parts == 1 ? divisor : 1.0F},
             b.items_for(8 * element_count(x.dims)));
    x = y;
  }
}

}  // namespace graft::clml
