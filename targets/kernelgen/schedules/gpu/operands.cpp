#include "kernelgen/schedules/gpu/operands.hpp"

namespace graft::kernelgen {

LeftCursor::LeftCursor(KernelWriter& k, const Product& product, const Expr& batch)
    : k_(&k), product_(&product), elements_(k.pointer(product.left)) {
  for (const auto& [cells, axis] : product.left_work.borders) {
    cells_.emplace_back(cells.offset);
    elements_ = elements_ + cells.offset * axis.stride;
  }
  if (product.left_work.scale) scales_ = k.pointer(*product.left_work.scale);
  *this = moved(product.batch_axes(), batch);
}

LeftCursor LeftCursor::moved(const Axes& axes, const Expr& index) const {
  const LeftWork& work = product_->left_work;
  const auto offset_in = [&](const Tensor& tensor) { return offset_at(tensor.walk(axes), index); };
  LeftCursor next = *this;
  next.elements_ = elements_ + offset_in(product_->left);
  if (work.scale) next.scales_ = scales_ + offset_in(*work.scale);
  for (size_t i = 0; i < cells_.size(); ++i)
    next.cells_[i] = cells_[i] + offset_in(work.borders[i].cells);
  return next;
}

Expr LeftCursor::load(int64_t steps, const Expr& condition) const {
  const LeftWork& work = product_->left_work;
  Expr inside = condition;
  for (size_t i = 0; i < cells_.size(); ++i)
    inside = inside & is_inside(cells_[i], work.borders[i].axis.extent);
  Expr loaded = elements_.load_if(inside, steps * product_->multiplier.left.depth_group);
  if (work.fill && !cells_.empty()) {
    const Expr fill = cast(k_->pointer(*work.fill).load(), loaded.dtype());
    loaded = select(inside, loaded, splat(fill, loaded.lanes()));
  }
  return work.scale ? loaded * scales_.load_if(condition, steps) : loaded;
}

DepthRun::DepthRun(const Product& product) : outer(product.depth_axes()) {
  const auto joins = [&](int64_t axis) {
    return product.left_work.borders.empty() &&
           simplified(product.left.walk(axis_range(axis, product.left.rank()))).size() <= 1;
  };
  while (!outer.empty() && (inner.empty() || joins(outer.back()))) {
    inner.insert(inner.begin(), outer.back());
    outer.pop_back();
  }
  steps = length(product.left.walk(inner));
  const auto is_contiguous = [&](const Tensor& tensor, int64_t group) {
    const Walk walk = simplified(tensor.walk(inner));
    return walk.size() == 1 && walk[0].stride == group;
  };
  const std::optional<Tensor>& scale = product.left_work.scale;
  if (steps % kGpus.left_run == 0 &&
      is_contiguous(product.left, product.multiplier.left.depth_group) &&
      (!scale || is_contiguous(*scale, 1)))
    at_once = kGpus.left_run;
}

void multiply_in_registers(KernelWriter& k, const Product& product, const Expr& batch,
                           const Span& rows, const Span& columns, Tile& sums) {
  if (product.steps() == 0) return;
  const DepthRun run(product);
  const int64_t group = product.multiplier.left.depth_group;
  const int64_t vector = product.tile.lanes * group;
  const int64_t pitch = product.tile.pitch() * group;
  int64_t unroll = run.at_once;
  if (run.steps.is_fixed() && run.steps.number() <= kShortRun) unroll = run.steps.number();
  while (unroll < product.multiplier.unroll && run.steps % (2 * unroll) == 0) unroll *= 2;

  const Pointer panel = panel_at(k, product, batch, columns.number);
  std::vector<LeftCursor> starts(rows.count, LeftCursor(k, product, batch));
  for (int64_t row = 0; row < rows.count; ++row)
    starts[row] = starts[row].moved(product.row_axes(), rows[row]);
  const auto cursors_at = [&](const Expr& outer) {
    std::vector<LeftCursor> cursors = starts;
    for (LeftCursor& cursor : cursors) cursor = cursor.moved(run.outer, outer);
    return cursors;
  };
  const auto take_round = [&](const std::vector<LeftCursor>& cursors, const Expr& outer,
                              const Expr& round) {
    const Expr first = round * unroll;
    const Pointer right = panel + (outer * run.steps + first) * pitch;
    std::vector<Expr> loaded(cursors.size());
    sums.add_steps(
        unroll,
        [&](int64_t step, int64_t row) {
          if (step % run.at_once == 0)
            loaded[row] = cursors[row].moved(run.inner, first + step).load(run.at_once);
          return take_lanes(loaded[row], step % run.at_once * group, group);
        },
        [&](int64_t step, int64_t number) {
          return (right + ((step * pitch) + (number * vector))).load(vector);
        });
  };

  const Size runs = length(product.left.walk(run.outer));
  const Size rounds = run.steps / unroll;
  if (product.splits == 1) {
    return k.loop(runs, [&](const Expr& outer) {
      const std::vector<LeftCursor> cursors = cursors_at(outer);
      k.loop(rounds, [&](const Expr& round) { take_round(cursors, outer, round); });
    });
  }
  k.shared_loop(runs * rounds, [&](const Expr& i) {
    const Expr outer = runs == 1 ? Expr(0) : i / rounds;
    take_round(cursors_at(outer), outer, runs == 1 ? i : i % rounds);
  });
  sums.gather_sums();
}

}  // namespace graft::kernelgen
