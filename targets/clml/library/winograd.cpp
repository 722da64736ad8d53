// 3x3 convolutions by Winograd's algorithm, as kernels/winograd.cl has it.
#include <algorithm>
#include <cmath>

#include "clml/library/recipes.hpp"
#include "clml/library/tiles.hpp"

namespace graft::clml {
namespace {

constexpr int64_t kTaps = 9;
// With fewer channels or filters, the transforms cost what the products save.
constexpr int64_t kLeastWidth = 16;
// Planes are read side by side. One spare cache line keeps them out of each other's cache sets.
constexpr int64_t kSpareLine = 16;

// What each tap along an axis adds to the filter's value at each point.
std::vector<std::array<double, 3>> filter_rows(int64_t outputs) {
  if (outputs == 2) return {{-1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  constexpr double kA = 0.6875;
  constexpr double kB = 1.4375;
  std::vector<std::array<double, 3>> rows{{1 / (kA * kA * kB * kB), 0, 0}};
  for (const auto& [point, other] : {std::pair{kA, kB}, {-kA, kB}, {kB, kA}, {-kB, kA}}) {
    const double scale = 1 / (2 * point * point * ((point * point) - (other * other)));
    rows.push_back({scale, scale * point, scale * point * point});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

class Winograd {
 public:
  Winograd(Builder& b, int64_t outputs)
      : b_(b),
        y_(b.output()),
        outputs_(outputs),
        planes_((outputs + 2) * (outputs + 2)),
        patches_(y_.dims[0] * divide_up(y_.size().x, outputs) * divide_up(y_.size().y, outputs)),
        channels_(b.input().dims[1]),
        filters_(y_.dims[1]) {}

  // Of each weight that a direct convolution has. Weights come from memory, and hide the products
  // of so many rows.
  double cost() const {
    constexpr int64_t kRowsOfPlane = 24;
    return static_cast<double>(planes_ * std::max(patches_, kRowsOfPlane)) / kTaps;
  }

  bool fits() const {
    const int64_t filters = round_up(filters_, kWidestPanel);
    const int64_t copy = element_count(b_.input().dims);
    return b_.fits(planes_ * channels_ * filters) &&
           b_.fits(copy +
                   (planes_ * (patches_ + 8 * b_.tiles().suit_cpu * b_.tiles().threads) *
                    (channels_ + filters + (3 * kSpareLine)) * (b_.tiles().suit_cpu ? 2 : 1)));
  }

  void build() {
    x_ = b_.input().is_contiguous_along(1) ? b_.input() : b_.as_rows(b_.input(), 1);
    b_.tiles().suit_cpu ? in_one_kernel() : in_three_kernels();
  }

 private:
  Arguments image() const {
    return {x_.size(), x_.steps(), b_.pair("pads_before"), y_.size(), channels_};
  }

  // [tap, channel, filter], for patches that have to be done the plain way.
  cl_mem upload_taps() const {
    const float* weights = b_.parameter("weights");
    return b_.upload(
        pack({1, 1, kTaps * channels_, filters_}, round_up(filters_, b_.tiles().lanes),
             [&](int64_t, int64_t filter, int64_t k) {
               return weights[(((filter * channels_) + (k % channels_)) * kTaps) + (k / channels_)];
             }));
  }

  // [plane and panel, channel, width], where the planes or the panels lie so many apart.
  cl_mem upload_planes(int64_t width, int64_t plane_step, int64_t panel_step) const {
    const std::vector<std::array<double, 3>> rows = filter_rows(outputs_);
    const auto at_point = [](const std::array<double, 3>& row, const auto* taps, int64_t step) {
      return (row[0] * taps[0]) + (row[1] * taps[step]) + (row[2] * taps[2 * step]);
    };
    std::vector<float> packed(planes_ * channels_ * round_up(filters_, width));
    for (int64_t first = 0; first < filters_; first += width) {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        for (int64_t i = 0; i < std::min(width, filters_ - first); ++i) {
          const float* taps = weights_ + ((((first + i) * channels_) + channel) * kTaps);
          int64_t part = first / width * panel_step;
          for (const auto& down : rows) {
            const std::array line{at_point(down, taps, 3), at_point(down, taps + 1, 3),
                                  at_point(down, taps + 2, 3)};
            for (const auto& across : rows) {
              packed[(((part * channels_) + channel) * width) + i] =
                  static_cast<float>(at_point(across, line.data(), 1));
              part += plane_step;
            }
          }
        }
      }
    }
    return b_.upload(packed);
  }

  // Planes that stay in the cache serve a tile at a time. Others are read once for each block,
  // which then is as large as the cache allows. Where blocks are too few, threads share out the
  // filters.
  void in_one_kernel() const {
    const int64_t threads = b_.tiles().threads;
    const Tile tile = choose_tile(b_, {1, patches_, channels_, filters_});
    const int64_t tiles = divide_up(patches_, tile.rows);
    const int64_t panels = divide_up(filters_, tile.columns);
    const bool stay = planes_ * channels_ * filters_ <= 5 * kSecondCache / 4;
    const int64_t room = stay ? 0 : 3 * kSecondCache / 2;
    int64_t blocks = divide_up(
        tiles, std::max<int64_t>(1, room / (planes_ * tile.rows * (channels_ + tile.columns))));
    if (blocks > 1 || panels < threads) blocks = std::min(round_up(blocks, threads), tiles);
    const int64_t parts = std::min(divide_up(threads, blocks), panels);

    const int64_t rows = divide_up(tiles, blocks) * tile.rows;
    const int64_t row_pitch = channels_ + (channels_ % 256 == 0 ? kSpareLine : 0);
    const Pair pitches{(rows * row_pitch) + kSpareLine, (rows * tile.columns) + kSpareLine};
    const int64_t items = std::min(threads, blocks * parts);
    Kernel kernel{"winograd", tile.macros()};
    kernel.macros["OUTPUTS"] = outputs_;
    b_.launch(
        kernel, blocks * parts,
        Arguments{x_.start, y_.start, b_.scratch(items * planes_ * (pitches.x + pitches.y)),
                  upload_planes(tile.columns, 1, planes_), upload_taps(), patches_, blocks, parts,
                  four(row_pitch, pitches.x, pitches.y, 0), filters_, y_.pitch(1).value()} +
            image() + b_.epilogue(1),
        items);
  }

  void in_three_kernels() const {
    const int64_t lanes = b_.tiles().lanes;
    const ProductShape shape{planes_, patches_, channels_, round_up(filters_, lanes)};
    const Tile tile = choose_tile(b_, shape);
    const Matrix inputs{b_.scratch(patches_ * planes_ * channels_), planes_ * channels_};
    const Matrix products{b_.scratch(patches_ * planes_ * shape.filters), planes_ * shape.filters};
    cl_mem weights = upload_planes(tile.columns, divide_up(filters_, tile.columns), 1);
    b_.launch({"winograd", {{"OUTPUTS", outputs_}}, "winograd_input"}, patches_ * channels_ / lanes,
              Arguments{x_.start, inputs.start} + image());
    launch_product(b_, shape, tile, Cells::of(inputs, channels_), weights, products,
                   b_.no_epilogue(products.pitch));
    b_.launch({"winograd", {{"OUTPUTS", outputs_}}, "winograd_output"},
              patches_ * shape.filters / lanes,
              Arguments{x_.start, y_.start, products.start, upload_taps(), filters_,
                        y_.pitch(1).value()} +
                  image() + b_.epilogue(1));
  }

  Builder& b_;
  View x_;
  View y_;
  const float* weights_ = b_.parameter("weights");
  int64_t outputs_;
  int64_t planes_;
  int64_t patches_;
  int64_t channels_;
  int64_t filters_;
};

}  // namespace

bool try_winograd(Builder& b) {
  const Dims w = b.shape_of("weights");
  if (!b.has("approximate") || b.integer("groups") != 1 || w.at(2) != 3 || w.at(3) != 3 ||
      b.pair("strides").area() != 1 || b.pair("dilations").area() != 1 ||
      w[1] % b.tiles().lanes != 0 || std::min(w[0], w[1]) < kLeastWidth)
    return false;
  // Larger ones would overflow in the transform.
  if (!std::ranges::all_of(std::span(b.parameter("weights"), element_count(w)),
                           [](float weight) { return std::abs(weight) < 1e30F; }))
    return false;
  Winograd small(b, 2);
  Winograd large(b, 4);
  Winograd& best = large.cost() < small.cost() ? large : small;
  const View y = b.output();
  if (best.cost() >= static_cast<double>(y.dims[0] * y.size().area()) || !best.fits()) return false;
  best.build();
  return true;
}

}  // namespace graft::clml
