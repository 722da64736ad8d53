#include "kernelgen/plan/windows.hpp"

#include <algorithm>
#include <cmath>

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/gpu_knobs.hpp"
#include "kernelgen/plan/knobs.hpp"

namespace graft::kernelgen {
namespace {

// A wider window is walked by a loop.
constexpr int64_t kMostUnrolledTaps = 11;

Tensor as_volume(Tensor tensor) {
  while (tensor.rank() <= Sliding::kWidthAxis) tensor = tensor.unsqueezed(2);
  return tensor;
}

Window as_volume(Window window) {
  const auto extend = [](Dims& values, int64_t with) {
    values.insert(values.begin(), 3 - values.size(), with);
  };
  extend(window.taps, 1);
  extend(window.strides, 1);
  extend(window.dilations, 1);
  extend(window.pads_before, 0);
  extend(window.pads_after, 0);
  return window;
}

// A pool down the columns, and one along the rows of that.
void plan_axis_by_axis(Plan& plan, const Sliding& work) {
  const auto without_axis = [&](size_t axis) {
    Sliding part = work;
    part.window.taps[axis] = part.window.strides[axis] = 1;
    part.window.pads_before[axis] = part.window.pads_after[axis] = 0;
    return part;
  };
  Sliding down = without_axis(1);
  Sliding across = without_axis(0);
  Sizes dims = work.input.dims;
  dims[2] = work.epilogue.output().dims[2];
  across.input = plan.buffers.add_temporary(DType::f32, dims);
  down.epilogue = {};
  down.epilogue.add_result(DType::f32);
  down.epilogue.set_output(across.input);
  plan_planes(plan, down);
  plan_planes(plan, across);
}

void choose_arithmetic(const Plan& plan, Sliding& work) {
  constexpr int64_t kQuad = 4;
  const DType x = work.input.dtype;
  const Dims& taps = work.window.taps;
  if (is_float(x) || bit_width(x) >= 32) {
    work.sum = computed_as(x);
  } else if (x == DType::u8 && work.weights->dtype == DType::i8 && plan.machine().has_mixed_dot() &&
             plan.machine().family().has_own_caches && taps[0] == 1 && taps[1] > 1 &&
             taps[1] <= 2 * kQuad) {
    work.sum = DType::i32;
    work.rows_together = kQuad;
  } else {
    const double most = 0x1p24 / UINT8_MAX / real(element_count(taps));
    const auto is_small = [&](double weight) { return std::abs(weight) <= most; };
    const bool is_exact = x == DType::u8 && plan.buffers.all_elements(*work.weights, is_small);
    work.sum = is_exact ? DType::f32 : DType::i32;
  }
}

Tensor packed_weights(Plan& plan, const Sliding& work) {
  constexpr int64_t kHeightAxis = 3;
  Tensor weights = as_volume(*work.weights);
  if (work.rows_together == 1) {
    const bool is_widened = is_integer(weights.dtype) && !plan.machine().stores_halves;
    return with_layout(plan, weights, {1, 2, 3, 4, 0},
                       is_widened ? work.sum : narrowest_weights(plan, weights));
  }
  weights = in_whole_groups(plan, weights, kHeightAxis, work.rows_together, DType::i8);
  weights.dims.emplace_back(work.rows_together);
  weights.strides.push_back(weights.strides[kHeightAxis]);
  weights = weights.sliced(kHeightAxis, 0, weights.dims[kHeightAxis] / work.rows_together,
                           work.rows_together);
  return with_layout(plan, weights, {1, 2, 3, 4, 0, 5}, DType::i8);
}

}  // namespace

bool suits_planes(const Plan& plan, const Sliding& work) {
  const Tensor& x = work.input;
  const int64_t lanes = plan.machine().lanes(DType::f32);
  const bool is_padded =
      std::ranges::max(work.window.pads_before) > 0 || std::ranges::max(work.window.pads_after) > 0;
  // More channels fill vectors of their own, and an average has to leave the padding out.
  const bool is_plain = work.weights ? x.dims[1].highest() <= lanes / 2 && work.group_width() == 1
                                     : work.kind != "average" || !is_padded;
  return plan.machine().family().has_own_caches && x.dtype == DType::f32 && x.strides.back() == 1 &&
         x.dims.back().highest() >= lanes * work.window.strides.back() && is_plain;
}

// Each tap is a step along a further axis of the padded input.
void plan_planes(Plan& plan, const Sliding& work) {
  if (!work.weights && work.input.rank() == 4 && std::ranges::min(work.window.taps) > 3)
    return plan_axis_by_axis(plan, work);
  const Window& window = work.window;
  const int64_t rank = work.input.rank();
  const auto on_all_axes = [](Dims pads) {
    pads.insert(pads.begin(), 2, 0);
    return sizes_of(pads);
  };
  Tensor cells = with_padding(plan, work.input, on_all_axes(window.pads_before),
                              on_all_axes(window.pads_after), axis_range(0, rank), DType::f32,
                              scalar_of(plan, DType::f32, work.kind == "max" ? -INFINITY : 0));
  for (int64_t axis = 2; axis < rank; ++axis) {
    cells.dims.emplace_back(window.taps[axis - 2]);
    cells.strides.push_back(cells.strides[axis] * window.dilations[axis - 2]);
    cells.dims[axis] = work.epilogue.output().dims[axis];
    cells.strides[axis] *= window.strides[axis - 2];
  }
  const auto with_tap_axes = [&](Tensor tensor) {
    while (tensor.rank() < cells.rank()) tensor = tensor.unsqueezed(tensor.rank());
    return tensor;
  };
  Fold fold{work.weights             ? "sum"
            : work.kind == "average" ? "mean"
                                     : work.kind,
            {},
            axis_range(rank, cells.rank()),
            work.epilogue.viewed(with_tap_axes)};
  const Epilogue::Term cell = fold.terms.add_operand(cells);
  if (work.weights) {
    Tensor weights = *work.weights;
    while (weights.rank() < cells.rank() - 1) weights = weights.unsqueezed(1);
    fold.terms.add_function({[](const std::vector<Expr>& in) { return in[0] * promote(in[1]); }},
                            {cell, fold.terms.add_operand(weights)});
  }
  if (work.bias) fold.bias = with_tap_axes(work.bias->unsqueezed(0)).broadcast(cells.dims);
  fold.terms.set_output(Tensor::dense(0, DType::f32, cells.dims,
                                      with_innermost(axis_range(0, cells.rank()), rank - 1)));
  plan.add(std::move(fold));
}

Sliding plan_sliding(Plan& plan, Sliding work, const std::optional<Contraction>& producer) {
  const Machine& machine = plan.machine();
  work.input = as_volume(contiguous_along(plan, work.input, 1));
  work.window = as_volume(work.window);
  work.epilogue = work.epilogue.viewed([](const Tensor& tensor) { return as_volume(tensor); });
  const Sizes& output = work.epilogue.output().dims;
  const Size& width = output[Sliding::kWidthAxis];
  work.unrolled_taps = work.window.taps[2] <= kMostUnrolledTaps ? work.window.taps[2] : 1;
  if (work.weights) choose_arithmetic(plan, work);
  work.run = choose_window_run(machine, width, work.unrolled_taps, work.group_width());
  if (machine.family().has_thread_per_item) work.edge = Tiling::Edge::overhang;

  // Returns the producer's tile.
  const auto tune = [&](const std::string& prefix, const std::optional<ProductSize>& size,
                        TileShape tile) {
    if (!plan.tasks) return tile;
    const WindowKnobs knobs = tuned(
        plan, prefix + work.title(),
        {output[3].typical(), width.typical(), work.unrolled_taps, size, work.strips.is_fixed()},
        {work.run, work.strips.typical(), tile});
    work.run = knobs.run;
    if (work.strips.is_fixed()) work.strips = knobs.strips;
    return knobs.tile;
  };
  if (producer && machine.family().has_thread_per_item) {
    const SharedStrips strips = choose_shared_strips(machine, work);
    work.strips = strips.count;
    work.workers = strips.workers;
    work.producer = plan_product(plan, producer->with_longer_batch().with_longer_batch(),
                                 [&](const ProductSize&, TileShape) { return strips.tile; });
  } else if (producer) {
    work.producer = plan_product(plan, producer->with_longer_batch().with_longer_batch(),
                                 [&](const ProductSize& size, TileShape tile) {
                                   work.strips =
                                       choose_strips(machine, output[0], output[3],
                                                     ceil_div(size.columns, tile.columns));
                                   return tune(concat(producer->name, " + "), size, tile);
                                 });
  } else {
    tune("", std::nullopt, {});
  }
  if (work.weights) work.weights = packed_weights(plan, work);
  return work;
}

}  // namespace graft::kernelgen
