#include "kernelgen/plan/reductions.hpp"

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/gpu_knobs.hpp"
#include "kernelgen/plan/knobs.hpp"

namespace graft::kernelgen {
namespace {

// That share each of `results` reductions along `walk`.
int64_t workers_along(const Plan& plan, const Size& results, const Walk& walk) {
  const Walk steps = simplified(walk);
  const Size line = steps.empty() ? 1 : steps.back().extent;
  return choose_line_workers(plan.machine(), results.typical(), line.typical());
}

}  // namespace

bool may_fold(const Plan& plan, Value terms, const Axes& layout) {
  const Node user = terms.sole_user();
  return plan.machine().family().has_own_caches && user.is("reduce") && !layout.empty() &&
         std::ranges::count(user.get_ints("axes"), layout.back()) == 0 &&
         Size::of(terms.extent(layout.back())).highest() >= 4;
}

void plan_reduce(Plan& plan, Reduce work) {
  const Tensor& x = work.x;
  Axes kept = x.layout_of(work.axes, false);
  const Walk reduced = x.walk(x.layout_of(work.axes, true));
  if (kept.empty() || kept.back() != x.layout().back()) {
    work.workers = workers_along(plan, work.epilogue.output().count(), reduced);
  } else {
    // Neighbours in memory go to different results.
    work.lane_axis = kept.back();
    const Size vectors = ceil_div(x.dims[kept.back()], plan.machine().lanes(DType::f32));
    kept.pop_back();
    if (vectors.is_fixed())
      work.workers = choose_column_workers(
          plan.machine(), (length(x.walk(kept)) * vectors).typical(), length(reduced).typical());
  }
  plan.add(std::move(work));
}

void plan_extremes(Plan& plan, const Tensor& x, const Tensor& output) {
  constexpr int64_t kPartsForThread = 4;
  const Size parts = smaller(ceil_div(x.count(), Extremes::kPartElements),
                             kPartsForThread * plan.machine().threads);
  // Each has a cache line of its own.
  plan.add(Extremes{x, plan.buffers.add_temporary(DType::f32, {parts, kCacheLine / 4}), output});
}

void plan_softmax(Plan& plan, Softmax work) {
  work.x = contiguous_along(plan, work.x, work.axis);
  work.workers =
      workers_along(plan, work.x.sliced(work.axis, 0, 1).count(), work.x.walk({work.axis}));
  plan.add(std::move(work));
}

void plan_norm(Plan& plan, Norm work) {
  work.x = contiguous_along(plan, work.x, work.x.rank() - 1);
  work.workers = workers_along(plan, length(work.x.walk(axis_range(0, work.axis))),
                               work.x.walk(axis_range(work.axis, work.x.rank())));
  plan.add(std::move(work));
}

void plan_attention(Plan& plan, Attention work) {
  const int64_t last = work.queries.rank() - 1;
  work.keys = contiguous_along(plan, work.keys, last);
  work.values = contiguous_along(plan, work.values, last);
  const Size& queries = work.queries.dims[last - 1];
  const Size& keys = work.keys.dims[last - 1];
  if (work.mask) {
    Sizes scores = work.queries.dims;
    scores[last] = keys;
    work.mask = work.mask->broadcast(scores);
  }
  // An open extent is taken for one that any tile divides.
  const AttentionSize size{
      queries.is_fixed() ? queries.number() : 840,
      keys.is_fixed() ? round_up(keys.number(), plan.machine().lanes(DType::f32)) : 384,
      work.queries.dims[last].number(), work.values.dims[last].number()};
  if (plan.machine().family().has_thread_per_item) {
    const Size heads = length(work.keys.walk(axis_range(0, last - 1)));
    work.team = choose_attention_team(plan.machine(), heads.typical(), size);
  } else {
    const AttentionKnobs knobs = tuned(plan, size, choose_attention(plan.machine(), size));
    work.score_tile = knobs.scores;
    work.value_tile = knobs.values;
  }
  plan.add(std::move(work));
}

}  // namespace graft::kernelgen
