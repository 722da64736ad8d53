#include "kernelgen/plan/movement.hpp"

#include <algorithm>
#include <cmath>

#include "kernelgen/plan/copies.hpp"

namespace graft::kernelgen {
namespace {

// The axis of `dims` along which the reshaped `x` moves when `x` moves along its innermost one.
int64_t successor_of_innermost(const Tensor& x, const Sizes& dims) {
  const int64_t step = product(pick(x.dims, axis_range(x.layout().back() + 1, x.rank()))).typical();
  int64_t axis = std::ssize(dims) - 1;
  for (Size covered = dims[axis]; axis > 0 && covered.typical() <= step; covered *= dims[axis])
    --axis;
  return axis;
}

// The inputs as one tensor, if they lie side by side already.
std::optional<Tensor> joined_view(Storage& storage, Node concat) {
  Tensor whole = storage.of(concat.input(0));
  whole.dims = sizes_of(concat.output());
  const auto lies_at = [&](Value input, const Tensor& part) {
    return is_same_view(storage.of(input), part);
  };
  return std::ranges::equal(concat.inputs(), concat_parts(concat, whole), lies_at)
             ? std::optional(whole)
             : std::nullopt;
}

// Single cells that are stacked along the last axis say nothing of where that axis belongs.
Axes layout_of_concat(Node concat, const Tensor& largest) {
  const int64_t last = largest.rank() - 1;
  return concat.output().is_output() && concat.get_int("axis") == last && largest.dims[last] == 1
             ? with_innermost(largest.layout(), last)
             : largest.layout();
}

// The copies that make each column of `whole`, if the inputs are joined along a short innermost
// axis.
std::vector<Epilogue> columns_of(const Plan& plan, Storage& storage, Node concat,
                                 const Tensor& whole) {
  const int64_t axis = concat.get_int("axis");
  if (!plan.machine().family().has_own_caches || whole.strides[axis] != 1 ||
      whole.dims[axis].highest() > kMostColumns || whole.count().highest() < 256)
    return {};
  std::vector<Epilogue> columns;
  for (const Value input : concat.inputs()) {
    const Tensor from = storage.of(input);
    if (!from.dims[axis].is_fixed() || from.buffer == whole.buffer) return {};
    for (const int64_t i : axis_range(0, from.dims[axis].number()))
      columns.push_back(
          copy_of(from.sliced(axis, i, 1), whole.sliced(axis, std::ssize(columns), 1)));
  }
  return columns;
}

}  // namespace

void plan_scatter(Plan& plan, Storage& storage, Node scatter) {
  constexpr int64_t kLeastListed = 64;  // Updates that are worth a second launch.
  constexpr int64_t kMostParts = 512;
  const Machine& machine = plan.machine();
  const Tensor target = storage.allocate(scatter.output(), axis_range(0, scatter.output().rank()));
  add_copy(plan, storage.of(scatter.input(0)), target);
  Scatter work{scatter.get_string("combine"), storage.of(scatter.input(1)),
               storage.of(scatter.input(2)), target};
  const Size count = work.indices.count();
  const Size row = product({target.dims.begin() + 1, target.dims.end()});
  if (machine.family().has_thread_per_item && count.highest() >= kLeastListed &&
      row.typical() < machine.threads * machine.lanes(DType::f32)) {
    // A part goes through its updates, and an owner through the parts.
    const Size parts = smaller(count.is_fixed() ? Size(std::llround(std::sqrt(count.number())))
                                                : larger(ceil_div(count, kLeastListed), 1),
                               kMostParts);
    const Size owners = larger(smaller(parts, target.dims[0]), 1);
    work.lists = {plan.buffers.add_temporary(DType::i64, {parts, owners}),
                  plan.buffers.add_temporary(DType::i64, {count})};
  }
  plan.add(std::move(work));
}

void plan_reshape(Plan& plan, Storage& storage, Node reshape) {
  const Value value = reshape.output();
  const Tensor x = storage.of(reshape.input(0));
  const Sizes dims = sizes_of(value);
  if (storage.has(value) && storage.of(value).buffer == x.buffer) return;
  if (const auto view = x.reshaped(dims)) return storage.set(value, *view);
  const Axes row_major = axis_range(0, std::ssize(dims));
  // A channel shuffle, for one, stays channels-last this way.
  Tensor result =
      value.is_output()
          ? storage.allocate(value, {})
          : plan.buffers.add_temporary(x.dtype, dims,
                                       with_innermost(row_major, successor_of_innermost(x, dims)));
  if (!result.reshaped(x.dims)) result = Tensor::dense(result.buffer, x.dtype, dims, row_major);
  add_copy(plan, x, result.reshaped(x.dims).value());
  storage.set(value, result);
}

void plan_stretch(Plan& plan, Storage& storage, Node stretch) {
  const Tensor x = storage.of(stretch.input(0));
  Tensor view = x;
  view.dims = sizes_of(stretch.output());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.dims[axis] != view.dims[axis]) view.strides[axis] *= is_less(1, x.dims[axis]);
  }
  // A stride that only the run knows would have vectors loaded lane by lane.
  const Axes layout = x.layout();
  if (x.rank() == 0 || view.strides[layout.back()].is_fixed())
    return storage.set(stretch.output(), view);
  const Tensor result = storage.allocate(stretch.output(), layout);
  const Size moves = is_less(1, x.dims[layout.back()]);
  view.strides[layout.back()] = x.strides[layout.back()];
  plan.when(moves, [&] { add_copy(plan, view, result); });
  view.strides[layout.back()] = 0;
  plan.when(1 - moves, [&] { add_copy(plan, view, result); });
}

void plan_concat(Plan& plan, Storage& storage, Node concat) {
  // A result that has a place already goes there, which may be part of a further concat.
  if (!storage.has(concat.output())) {
    if (const auto view = joined_view(storage, concat)) return storage.set(concat.output(), *view);
  }
  const std::vector<Value> inputs = concat.inputs();
  const Value largest =
      *std::ranges::max_element(inputs, {}, [](Value input) { return count_of(input).typical(); });
  const Tensor whole =
      storage.allocate(concat.output(), layout_of_concat(concat, storage.of(largest)));
  const std::vector<Tensor> parts = concat_parts(concat, whole);
  if (const std::vector<Epilogue> columns = columns_of(plan, storage, concat, whole);
      !columns.empty())
    return add_columns(plan, columns, "copy");
  for (size_t i = 0; i < parts.size(); ++i) {
    if (const Tensor from = storage.of(inputs[i]); !is_same_view(from, parts[i]))
      add_copy(plan, from, parts[i]);
  }
}

}  // namespace graft::kernelgen
