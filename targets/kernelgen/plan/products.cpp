#include "kernelgen/plan/products.hpp"

#include <algorithm>

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/knobs.hpp"

namespace graft::kernelgen {
namespace {

Axes joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Axes shifted(Axes axes, int64_t by) {
  for (int64_t& axis : axes) axis += by;
  return axes;
}

// Counts an axis in groups. The elements of a group follow each other at the old stride.
Tensor in_groups(Tensor tensor, int64_t axis, int64_t group) {
  tensor.dims[axis] = tensor.dims[axis] / group;
  tensor.strides[axis] *= group;
  return tensor;
}

Tensor without_repeats(Tensor tensor, const Axes& axes) {
  for (const int64_t axis : axes) {
    if (tensor.strides[axis] == 0) tensor.dims[axis] = 1;
  }
  return tensor;
}

class ProductPlanner {
 public:
  ProductPlanner(Plan& plan, const Contraction& work)
      : plan_(plan),
        work_(work),
        column_axis_(work.epilogue.output().rank() - 1),
        batch_axes_(axis_range(0, work.batch_rank)),
        depth_order_(order_of_depth()) {}

  Product run(const TileTuner& tune_tile) const {
    Product product{.batch_rank = work_.batch_rank,
                    .left = in_order(work_.left),
                    .bias = work_.multiplier.flips_left ? bias_for_flipped() : work_.bias,
                    .epilogue = work_.epilogue,
                    .multiplier = work_.multiplier,
                    .left_work = work_.left_work};
    for (Border& border : product.left_work.borders) border.cells = in_order(border.cells);
    if (std::optional<Tensor>& scale = product.left_work.scale) scale = in_order(*scale);
    const Tensor whole = product.left;
    product.left = live_part(whole, column_axis_, true);
    const Size batch = product.batch();
    const Size columns = work_.right.dims.back();
    product.name = concat(work_.name, " ", batch.highest() > 1 ? concat(batch, " of ") : "",
                          shape_name({product.rows(), columns, product.steps() * group()}));
    choose_knobs(product, tune_tile);
    product.panels = work_.depth_scale ? scaled(pack(product)) : pack(product);
    product.left = live_part(whole, column_axis_, false);
    product.panels = live_part(product.panels, work_.batch_rank + 1, false);
    return product;
  }

 private:
  int64_t group() const { return work_.multiplier.right.depth_group; }

  // For a tensor of the left operand's shape.
  Tensor in_order(const Tensor& tensor) const {
    return in_groups(tensor, column_axis_, group())
        .transposed(joined(axis_range(0, column_axis_), shifted(depth_order_, column_axis_)));
  }

  // Cuts the axes of the depth, which start at `first_axis`, to the taps that count. Knobs are for
  // large sizes, at which all of an open range do.
  Tensor live_part(Tensor tensor, int64_t first_axis, bool only_fixed) const {
    for (int64_t tap = 0; tap < std::ssize(work_.live_taps); ++tap) {
      const auto& [first, count] = work_.live_taps[tap];
      const int64_t place = std::ranges::find(depth_order_, tap + 1) - depth_order_.begin();
      if (!only_fixed || count.is_fixed()) tensor = tensor.sliced(first_axis + place, first, count);
    }
    return tensor;
  }

  // The weights can be packed in any order, so the sum follows the left operand's memory.
  Axes order_of_depth() const {
    const Tensor depth = work_.left.transposed(axis_range(column_axis_, work_.left.rank()));
    Axes order = depth.layout();
    if (!work_.left_work.borders.empty()) return with_innermost(order, 0);
    const Walk walk = simplified(depth.walk(order));
    // Not so along a window's row. Unrolled, neighbouring windows share its loads, and LLVM would
    // keep those in registers that the sums need.
    if (walk.size() > 1 &&
        walk.back().extent.highest() <= std::min(kShortRun, walk.end()[-2].extent.typical()))
      std::rotate(order.begin(), order.end() - 1, order.end());
    return order;
  }

  // The bias, plus 128 times each column's sum. The right operand is a constant of i8.
  Tensor bias_for_flipped() const {
    Axes kept = batch_axes_;
    kept.push_back(work_.right.rank() - 1);
    const Tensor right = without_repeats(work_.right, batch_axes_);
    const auto fill =
        [weights = reinterpret_cast<const int8_t*>(plan_.buffers.constant_data(right)),
         columns = right.walk(kept),
         depth = right.walk(axis_range(work_.batch_rank, kept.back()))](std::byte* to) {
          const Dims steps = all_offsets(depth);
          int64_t index = 0;
          for (const int64_t column : all_offsets(columns)) {
            int64_t sum = 0;
            for (const int64_t step : steps) sum += weights[column + step];
            store_element(DType::i32, to, index++, sum * 128);
          }
        };
    const Sizes dims = pick(work_.right.dims, kept);
    Tensor sums = plan_.buffers
                      .add_weights(DType::i32, pick(right.dims, kept),
                                   {concat("sums of ", plan_.buffers.identity_of(right)), fill})
                      .broadcast(dims);
    if (!work_.bias) return sums;
    Epilogue total;
    const std::vector<Epilogue::Term> terms{total.add_operand(sums),
                                            total.add_operand(*work_.bias)};
    total.add_function({[](const std::vector<Expr>& in) { return in[0] + in[1]; }}, terms);
    total.set_output(plan_.buffers.add_temporary(DType::i32, dims));
    add_map(plan_, total, "shift bias");
    return total.output();
  }

  // An open extent is taken for one that any tile divides, so the best shape in the long run wins.
  static ProductSize size_of(const Product& product) {
    const auto ample = [](const Size& size, int64_t multiple) {
      return size.is_fixed() ? size.number() : round_up(size.typical(), multiple);
    };
    const Size columns = product.epilogue.output().dims.back();
    const Walk rows = simplified(product.left.walk(product.row_axes()));
    return {product.batch().typical(),
            ample(product.rows(), 840),
            ample(columns, 192),
            product.steps().typical(),
            product.multiplier.sum,
            rows.size() > 1 && rows.back().extent.is_fixed() ? rows.back().extent.number() : 0,
            !columns.is_fixed(),
            product.multiplier.registers,
            !product.epilogue.output().count().is_fixed()};
  }

  void choose_knobs(Product& product, const TileTuner& tune_tile) const {
    const Machine& machine = plan_.machine();
    ProductSize size = size_of(product);
    size.shared_panels = work_.shared_panels;
    size.trims_last_panel = !tune_tile && !size.has_open_columns && !machine.is_gpu();
    ContractionKnobs knobs = choose_contraction(machine, size);
    if (tune_tile) {
      knobs.tile = tune_tile(size, knobs.tile);
      knobs.staging.reset();
      knobs.splits = 1;
    } else {
      knobs = tuned(plan_, product.name, size, knobs);
    }
    product.tile = knobs.tile;
    product.streams_weights = knobs.streams_weights;
    product.staging = knobs.staging;
    product.splits_columns = knobs.splits_columns;
    product.splits = knobs.splits;
    if (!machine.family().has_own_caches) return;
    product.blocks =
        product.epilogue.output().count().is_fixed()
            ? ceil_div(ceil_div(product.rows(), knobs.tile.rows), knobs.tiles_per_block)
            : choose_open_blocks(machine, size, knobs.tile, product.batch(), product.rows(),
                                 product.columns().extent());
    // Widening takes the ports that multiply. A pass of its own pays from a few tiles on.
    constexpr int64_t kLeastTiles = 6;
    const Multiplier& multiplier = product.multiplier;
    product.widens_panels =
        multiplier.sum == DType::f32 && multiplier.right.stored != DType::f32 &&
        multiplier.right.depth_group == 1 && product.steps().is_fixed() &&
        size.depth * knobs.tile.pitch() * 4 <= machine.l2_bytes / 2 &&
        ceil_div(product.rows(), product.blocks).highest() >= kLeastTiles * knobs.tile.rows;
  }

  // [batch..., panel, depth..., column in the panel], in the order of reading.
  Tensor pack(const Product& product) const {
    const bool suits_image =
        plan_.machine().most_image_pixels > 0 && product.tile.lanes == 4 && !work_.depth_scale;
    if (work_.make_panels) return work_.make_panels(product.tile, suits_image);
    const int64_t last = work_.right.rank() - 1;
    const int64_t panel_axis = work_.batch_rank;
    Tensor right =
        in_groups(work_.right, panel_axis, group())
            .transposed(joined(joined(batch_axes_, shifted(depth_order_, panel_axis)), {last}));
    right = without_repeats(right, batch_axes_);
    right.dims.emplace_back(group());
    right.strides.push_back(work_.right.strides[panel_axis]);

    const Tiling columns = product.columns();
    const int64_t width = columns.tile();
    const auto panels_from = [&](const Size& column, const Size& count) {
      Tensor view = right.sliced(last, column, width).unsqueezed(panel_axis);
      view.dims[panel_axis] = count;
      view.strides[panel_axis] = width * right.strides[last];
      return view;
    };
    const auto transfers = [&](const Tensor& result) -> std::vector<Transfer> {
      const Tensor used = result.sliced(last + 1, 0, width);
      const Size whole = columns.extent() / width;
      const Size more = columns.tiles() - whole;
      const Transfer most{panels_from(0, whole), used.sliced(panel_axis, 0, whole)};
      if (!columns.overhangs())
        return {
            most,
            {panels_from(columns.extent() - width, more), used.sliced(panel_axis, whole, more)}};
      const auto rest_of = [&](const Tensor& panel) {
        return panel.sliced(last + 1, 0, columns.extent() % width);
      };
      return {most,
              {rest_of(panels_from(whole * width, 1)), rest_of(used.sliced(panel_axis, whole, 1))}};
    };
    Sizes dims = panels_from(0, columns.tiles()).dims;
    dims[last + 1] = product.tile.pitch();
    const Tensor packed =
        rearranged(plan_, right, work_.multiplier.right.stored, dims, transfers, suits_image);
    dims.pop_back();
    dims.back() *= group();
    const Tensor joined_groups = packed.reshaped(dims).value();
    std::copy_n(work_.right.dims.begin(), panel_axis, dims.begin());
    return joined_groups.broadcast(dims);
  }

  Tensor scaled(const Tensor& packed) const {
    const Tensor scale =
        work_.depth_scale->transposed(joined(batch_axes_, shifted(depth_order_, work_.batch_rank)))
            .unsqueezed(work_.batch_rank);
    Epilogue product;
    const std::vector<Epilogue::Term> factors{product.add_operand(packed),
                                              product.add_operand(scale.unsqueezed(scale.rank()))};
    product.add_function({[](const std::vector<Expr>& in) { return in[0] * promote(in[1]); }},
                         factors);
    product.set_output(plan_.buffers.add_temporary(packed.dtype, packed.dims));
    add_map(plan_, product, "scale weights");
    return product.output();
  }

  Plan& plan_;
  const Contraction& work_;
  int64_t column_axis_;
  Axes batch_axes_;
  Axes depth_order_;
};

}  // namespace

Contraction Contraction::with_longer_batch() const {
  const auto repeated = [&](const Tensor& tensor) {
    Tensor view = tensor.unsqueezed(batch_rank);
    view.dims[batch_rank] = left.dims[batch_rank];
    return view;
  };
  Contraction longer = *this;
  ++longer.batch_rank;
  longer.right = repeated(right);
  if (bias) longer.bias = repeated(*bias);
  if (depth_scale) longer.depth_scale = repeated(*depth_scale);
  return longer;
}

Product plan_product(Plan& plan, const Contraction& work, const TileTuner& tune_tile) {
  return ProductPlanner(plan, work).run(tune_tile);
}

}  // namespace graft::kernelgen
