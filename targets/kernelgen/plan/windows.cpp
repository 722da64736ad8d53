#include "kernelgen/plan/windows.hpp"

#include "kernelgen/plan/copies.hpp"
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

}  // namespace

Sliding plan_sliding(Plan& plan, Sliding work, const std::optional<Contraction>& producer) {
  const Machine& machine = plan.machine();
  work.input = as_volume(contiguous_along(plan, work.input, 1));
  work.window = as_volume(work.window);
  work.epilogue = work.epilogue.viewed([](const Tensor& tensor) { return as_volume(tensor); });
  const Sizes& output = work.epilogue.output().dims;
  const Size& width = output[Sliding::kWidthAxis];
  work.unrolled_taps = work.window.taps[2] <= kMostUnrolledTaps ? work.window.taps[2] : 1;
  work.run = choose_window_run(machine, width, work.unrolled_taps);
  if (machine.family().has_thread_per_item) work.edge = Tiling::Edge::overhang;

  // Returns the producer's tile.
  const auto tune = [&](const std::string& prefix, const std::optional<ProductSize>& size,
                        TileShape tile) {
    if (!plan.tasks) return tile;
    const WindowKnobs knobs = tuned(plan, prefix + work.title(),
                                    {output[3].number(), width.number(), work.unrolled_taps, size},
                                    {work.run, work.strips.number(), tile});
    work.run = knobs.run;
    work.strips = knobs.strips;
    return knobs.tile;
  };
  if (producer) {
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
  if (work.weights)
    work.weights = with_layout(plan, as_volume(*work.weights), {1, 2, 3, 4, 0},
                               narrowest_weights(plan, *work.weights));
  return work;
}

}  // namespace graft::kernelgen
