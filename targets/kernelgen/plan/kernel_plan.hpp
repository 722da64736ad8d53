// What the planner decides of a kernel, and all that a schedule needs to write it: its tensors in
// the layouts that they have, its packed weights, and its knobs.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "kernelgen/fusion/epilogue.hpp"
#include "kernelgen/ir/tiling.hpp"
#include "kernelgen/plan/decoder_plan.hpp"
#include "kernelgen/plan/winograd_transform.hpp"

namespace graft::kernelgen {

// A window's side is often prime. Up to this length a run of the depth is unrolled whole.
inline constexpr int64_t kShortRun = 7;

// One level of a product's sum, with its strides in both operands.
struct DepthStep {
  Size extent;
  Size left;
  Size right;
};
using Depth = std::vector<DepthStep>;

// The workers of a task share its tile, and bring both operands through shared memory.
struct Staging {
  int64_t rows;     // Of each worker's part of the tile. They divide the tile's.
  int64_t vectors;  // Likewise.
  int64_t depth;    // Of each worker's part of a staged slice.
  int64_t splits;   // Workers that have the same part of the tile, and share out its depth.
};

// One axis of an image that a product's left operand lies in. Beyond it there is padding.
struct Border {
  Tensor cells;  // Of the operand's shape. In the place of each address, its cell along the axis.
  Step axis;
};

// What happens to a product's left operand as it is read, where that spares a launch.
struct LeftWork {
  // With any, the last axis of the depth is the channels, and the operand starts at the image.
  std::vector<Border> borders;
  std::optional<Tensor> fill;   // Of the padding, unless that is zero.
  std::optional<Tensor> scale;  // A factor of the operand's shape.
};

// output[batch..., rows..., column] = bias + sum over depth of left * panels
struct Product {
  std::string name;
  int64_t batch_rank = 0;
  // A step along their depth is one of the multiplier's groups.
  Tensor left;                 // [batch..., rows..., depth...]
  Tensor panels;               // [batch..., panel, depth..., column in the panel]
  std::optional<Tensor> bias;  // [batch..., column]
  Epilogue epilogue;
  Multiplier multiplier;
  TileShape tile;
  Size blocks = 1;               // Of rows, that go through one panel before the next.
  bool streams_weights = false;  // The next panel is prefetched while one is used.
  std::optional<Staging> staging;
  bool widens_panels = false;   // Once for a block, and not in each of its tiles.
  int64_t reversed_panels = 1;  // Panels are taken backwards within runs of this many.
  bool splits_columns = false;  // Threads get shares of the panels, and not of the blocks.
  int64_t splits = 1;           // Workers that share out the depth of a tile that is not staged.
  LeftWork left_work;

  int64_t column_axis() const { return epilogue.output().rank() - 1; }
  Axes batch_axes() const { return axis_range(0, batch_rank); }
  Axes row_axes() const { return axis_range(batch_rank, column_axis()); }
  Axes depth_axes() const { return axis_range(column_axis(), left.rank()); }
  Size batch() const { return length(left.walk(batch_axes())); }
  Size rows() const { return length(left.walk(row_axes())); }
  Tiling columns() const { return {epilogue.output().dims.back(), tile.columns}; }
  // Without steps of extent 1, and joined where both operands are contiguous.
  Depth depth() const;
  Size steps() const { return length(left.walk(depth_axes())); }
  Size flops() const {
    return 2 * epilogue.output().count() * steps() * multiplier.left.depth_group;
  }
  std::string title() const;
};

// One entry for each spatial axis.
struct Window {
  Dims taps;
  Dims strides;
  Dims dilations;
  Dims pads_before;
  Dims pads_after;
};

// A convolution, as products of transformed patches. The pairs are of the height and the width.
struct Winograd {
  Tensor input;  // [images, channels, height, width], contiguous along the channels.
  Tensor taps;   // [group and panel, channel, tap, filter in the panel]
  // [group and panel, plane, channel, filter in the panel], unless there is a chunk.
  std::optional<Tensor> planes;
  std::optional<Tensor> bias;
  std::array<int64_t, 2> pads_before;
  std::array<int64_t, 2> dilations;  // A patch's outputs lie as far apart.
  int64_t groups;
  Epilogue epilogue;
  WinogradForm down;
  WinogradForm across;
  TileShape tile;       // Its rows are patches.
  Size blocks;          // That the patches are split into.
  int64_t block_tiles;  // The most in a block.
  Size filter_parts;
  // The taps of so many channels at a time are transformed as the kernel runs. For a few patches
  // that takes less than fetching the planes from memory, which are up to five times as large.
  std::optional<int64_t> chunk;

  // The outputs along an axis that interleaved patches cover.
  int64_t reach(size_t axis) const { return (axis == 0 ? down : across).outputs * dilations[axis]; }
  Size patches_along(size_t axis) const {
    return ceil_div(epilogue.output().dims[2 + axis], reach(axis)) * dilations[axis];
  }
  int64_t channels() const { return input.dims[1].number() / groups; }  // Of a group.
  Size patches() const { return input.dims[0] * patches_along(0) * patches_along(1); }
  std::string title() const;
};

// On a GPU the planes lie in memory, as [group, plane, patch, channel or filter], and their
// products are a kernel between these two. The tile is one vector of filters.
struct WinogradInput {
  Winograd work;
  Tensor planes;
};
struct WinogradOutput {
  Winograd work;
  Tensor planes;
};

// A window that slides over each channel on its own, or over groups of so few that a vector holds
// several. Tensors are [images, channels, depth, height, width], contiguous along the channels.
struct Sliding {
  static constexpr int64_t kWidthAxis = 4;

  std::string kind;  // "depthwise", or a kind of pool.
  Tensor input;
  Window window;
  Epilogue epilogue;
  std::optional<Tensor> weights;
  std::optional<Tensor> bias;
  std::optional<Tensor> fill;  // Of the padding, unless that counts for nothing.
  DType sum = DType::f32;      // Of a convolution's running sums. f32 holds small integers exactly.
  // With 4, a word has the bytes of that many rows, and so have the weights along a last axis.
  int64_t rows_together = 1;
  int64_t unrolled_taps = 1;
  int64_t run = 1;  // Cells along an output row that are held in registers.
  Tiling::Edge edge = Tiling::Edge::tails;
  // A convolution that yields `input`, which is then never stored: its lines are computed as the
  // window reaches them. Its batch is the images and lines.
  std::optional<Product> producer;
  Size strips = 1;      // Of rows, with a producer. Each makes its first lines anew.
  int64_t workers = 1;  // That share a strip.
  // [images, channels, rows * runs]: the sum of each run, for a global pool that follows.
  std::optional<Tensor> sums;

  int64_t group_width() const { return weights ? weights->dims[1].number() : 1; }
  // Of the input, that so many rows of output read.
  int64_t lines_for(int64_t rows) const {
    return ((rows - 1) * window.strides[1]) + ((window.taps[1] - 1) * window.dilations[1]) + 1;
  }
  Tiling runs() const { return {epilogue.output().dims[kWidthAxis], run, edge}; }
  std::string title() const;
};

// f32, and no axis is empty. Keys and values are contiguous along their last axis.
struct Attention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  std::optional<Tensor> mask;
  double scale;
  Epilogue epilogue;
  TileShape score_tile;  // Both have the same rows.
  TileShape value_tile;
  AttentionTeam team;  // In their place, on a GPU.
};

// The epilogue keeps `axes` with extent 1. A mean is the sum divided by `mean_of`.
struct Reduce {
  std::string kind;
  Tensor x;
  Axes axes;
  Size mean_of;
  Epilogue epilogue;
  // The axis along which each lane has a reduction of its own, if the lanes do not share one.
  std::optional<int64_t> lane_axis;
  int64_t workers = 1;
};

// As the op `graft.range`, by way of the same for each of some parts of `x`.
struct Extremes {
  static constexpr int64_t kPartElements = 8192;  // Fewer are not worth a thread.

  Tensor x;
  Tensor parts;
  Tensor output;
};

struct Softmax {
  Tensor x;  // Contiguous along the axis.
  int64_t axis;
  bool is_logarithmic;
  Epilogue epilogue;
  int64_t workers = 1;
};

// Over the axes from `axis` on. With a bias it is a layer norm; without, an RMS norm.
struct Norm {
  Tensor x;  // Contiguous along its last axis.
  Tensor scale;
  std::optional<Tensor> bias;
  int64_t axis;
  double epsilon;
  Epilogue epilogue;
  bool is_literal =
      false;  // It rounds where the formula does, since its last bit will decide a step.
  int64_t workers = 1;
};

struct Map {
  std::string name;
  Epilogue work;
};

// A map whose output has a short last axis, with the work for each cell of that. Vectors go along
// the columns' last axis, which has at least `lanes` cells.
struct Interleave {
  std::string name;
  std::vector<Epilogue> columns;
  int64_t lanes;
};

// A map that reads along its last axis but one, and writes along its last, in squares that fit
// both.
struct Turn {
  std::string name;
  Epilogue work;
  int64_t side;
};

// A reduction of terms that are computed on the way, and never stored. Each lane has its own, along
// the innermost axis of the terms' output. The epilogue keeps `axes` with extent 1.
struct Fold {
  std::string kind;
  Epilogue terms;
  Axes axes;
  Epilogue epilogue;
  std::optional<Tensor> bias;
};

// `to` is `from`, which has elements, starting `before` cells in, with the rank-0 `fill` around it.
struct Pad {
  Tensor from;
  Tensor fill;
  Sizes before;
  Tensor to;
};

// 0, 1, 2, ... from `first` on.
struct Iota {
  Size first;
  Tensor output;
};

struct Scan {
  std::string kind;
  Tensor x;
  int64_t axis;
  Tensor output;
};

// Updates `target` in place.
struct Scatter {
  std::string combine;
  Tensor indices;
  Tensor updates;
  Tensor target;

  // Each owner of rows has a list of its updates in each part of them, so that owners need not wait
  // for each other. A list ends in -1.
  struct Lists {
    Tensor heads;  // [part, owner]
    Tensor links;  // [update]
  };
  std::optional<Lists> lists;
};

struct TopK {
  Tensor x;
  int64_t axis;
  bool largest;
  std::optional<Tensor> values;
  Tensor indices;
  // The axis along which each lane ranks a line of its own, in registers.
  std::optional<int64_t> lane_axis;
};

struct RankRows {
  Tensor x;
  Tensor ranks;
};

// `places` has one cell for each flag that is set.
struct TruePlaces {
  Tensor flags;
  Tensor places;
};

// As the op `suppress_boxes`, but the rows of `kept` may be cut short.
struct Suppression {
  Tensor boxes;
  Tensor scores;
  Tensor limit;
  Tensor overlap;
  std::optional<Tensor> floor;
  Tensor kept;
};

// As the op `ml.walk_trees`, with tables that lead nowhere outside each other.
struct Forest {
  static constexpr int64_t kTreesTogether = 8;

  std::string combine;
  Tensor x;
  Tensor columns;
  Tensor thresholds;
  Tensor successors;
  Tensor rows;
  Tensor values;
  Tensor roots;
  Tensor depths;  // Of each group of trees that are walked together.
  int64_t deepest;
  Tensor output;
};

using Schedule = std::variant<Product, Winograd, WinogradInput, WinogradOutput, Sliding, Attention,
                              Reduce, Extremes, Softmax, Norm, Map, Interleave, Turn, Fold, Pad,
                              Iota, Scan, Scatter, TopK, RankRows, TruePlaces, Suppression, Forest,
                              BlockRows, BlockProduct, BlockGather, Append, CachedAttention>;

struct KernelPlan {
  Schedule schedule;
  std::string sources;  // The model's nodes.
  Size is_run;          // 1 or 0. Where it is open, the sizes of a run decide.
};

}  // namespace graft::kernelgen
