#include "kernelgen/plan/movement.hpp"

#include <algorithm>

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

}  // namespace

Tensor reshaped(Plan& plan, const Tensor& x, const Sizes& dims) {
  if (const auto view = x.reshaped(dims)) return *view;
  // A channel shuffle, for one, stays channels-last this way.
  const Axes row_major = axis_range(0, std::ssize(dims));
  Tensor result = plan.buffers.add_temporary(
      x.dtype, dims, with_innermost(row_major, successor_of_innermost(x, dims)));
  if (!result.reshaped(x.dims)) result = Tensor::dense(result.buffer, x.dtype, dims, row_major);
  add_copy(plan, x, result.reshaped(x.dims).value());
  return result;
}

void plan_concat(Plan& plan, Storage& storage, Node concat) {
  // A result that has a place already goes there, which may be part of a further concat.
  if (!storage.has(concat.output())) {
    if (const auto view = joined_view(storage, concat)) return storage.set(concat.output(), *view);
  }
  const std::vector<Value> inputs = concat.inputs();
  const Value largest =
      *std::ranges::max_element(inputs, {}, [](Value input) { return count_of(input).typical(); });
  const std::vector<Tensor> parts =
      concat_parts(concat, storage.allocate(concat.output(), storage.of(largest).layout()));
  for (size_t i = 0; i < parts.size(); ++i) {
    if (const Tensor from = storage.of(inputs[i]); !is_same_view(from, parts[i]))
      add_copy(plan, from, parts[i]);
  }
}

}  // namespace graft::kernelgen
