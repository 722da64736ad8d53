#include "kernelgen/plan/selections.hpp"

namespace graft::kernelgen {
namespace {

// Each takes two registers, and a step for every element.
constexpr int64_t kMostRanksInRegisters = 8;

// Room for a list along `axis`; or for its head alone, if a slice reads nothing else.
Tensor allocate_head(Plan& plan, Storage& storage, Value list, int64_t axis) {
  const Axes layout = axis_range(0, list.rank());
  const Node user = list.sole_user();
  if (!user.is("slice") || user.get_extents("starts")[axis] != 0 ||
      user.get_ints("steps")[axis] != 1)
    return storage.allocate(list, layout);
  Sizes dims = sizes_of(list);
  dims[axis] = sizes_of(user.output())[axis];
  storage.set(list, plan.buffers.add_temporary(list.dtype(), dims, layout));
  return storage.of(list);
}

}  // namespace

void plan_ranking(Plan& plan, Storage& storage, Node node) {
  TopK top{storage.of(node.input(0)), node.get_int("axis"), node.get_int("largest") != 0};
  if (node.is("sort")) {
    top.indices = allocate_head(plan, storage, node.output(), top.axis);
  } else {
    top.values = storage.allocate(node.output(0), axis_range(0, top.x.rank()));
    top.indices = storage.allocate(node.output(1), axis_range(0, top.x.rank()));
  }
  const Size count = top.indices.dims[top.axis];
  const Axes others = top.x.layout_of({top.axis}, false);
  const bool lines_fill_vectors =
      top.x.layout().back() == top.axis &&
      top.x.dims[top.axis].highest() >= plan.machine().lanes(DType::f32);
  if (count.is_fixed() && count.number() <= kMostRanksInRegisters && !others.empty() &&
      !lines_fill_vectors)
    top.lane_axis = others.back();
  if (count != 0) plan.when(smaller(count, 1), [&] { plan.add(top); });
}

void plan_suppression(Plan& plan, Storage& storage, Node node) {
  const auto input = [&](size_t index) { return storage.of(node.input(index)); };
  plan.add(Suppression{input(0), input(1), input(2), input(3), storage.of_optional(node.input(4)),
                       allocate_head(plan, storage, node.output(), 2)});
}

}  // namespace graft::kernelgen
