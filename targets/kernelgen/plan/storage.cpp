#include "kernelgen/plan/storage.hpp"

#include <algorithm>

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/cost_model.hpp"

namespace graft::kernelgen {
namespace {

constexpr int kMostNestedConcats = 4;
// Finding an input's part takes time in proportion to their number.
constexpr size_t kMostPartsInPlace = 64;

// Narrower concats of the same neighbours, as in a dense block, then become views of it.
Node widest_concat_of(Value value) {
  Node widest;
  for (const Node user : value.users()) {
    if (!user.is("concat") || user.input_count() > kMostPartsInPlace) continue;
    if (!widest || user.input_count() > widest.input_count()) widest = user;
  }
  return widest;
}

}  // namespace

Storage::Storage(const Graph& partition, Plan& plan) : plan_(plan) {
  int64_t number = 0;
  for (const Value input : partition.inputs())
    tensors_[input] = plan.buffers.add_input(number++, input.dtype(), sizes_of(input));
  for (const Value output : partition.outputs()) {
    output_numbers_[output] = outputs_.size();
    outputs_.emplace_back(
        output, plan.buffers.add_output(std::ssize(outputs_), output.dtype(), sizes_of(output)));
  }
}

Tensor Storage::of(Value value) {
  if (!tensors_.contains(value))
    set(value, plan_.buffers.add_constant(value.dtype(), sizes_of(value), value.bytes()));
  return tensors_.at(value);
}

Tensor Storage::allocate(Value value, const Axes& layout, int nesting) {
  if (const auto reserved = tensors_.find(value); reserved != tensors_.end())
    return reserved->second;
  const auto fits = [&](const Tensor& tensor) {
    return layout.empty() || tensor.is_contiguous_along(layout.back());
  };
  Value last = value;
  while (last.sole_user().is("reshape")) last = last.sole_user().output();
  if (last.is_output()) {
    const Tensor& output = outputs_[output_numbers_.at(last)].second;
    const Tensor view =
        Tensor::dense(output.buffer, output.dtype, sizes_of(value), axis_range(0, value.rank()));
    if (fits(view)) {
      tensors_[last] = output;
      return tensors_[value] = view;
    }
  }
  for (const Node user : value.users()) {
    if (!user.is("transpose") || !user.output().is_output()) continue;
    const Tensor& output = outputs_[output_numbers_.at(user.output())].second;
    const Tensor view =
        Tensor::dense(output.buffer, output.dtype, sizes_of(value), user.get_ints("perm"));
    if (fits(view)) return tensors_[value] = view;
  }
  if (const Node concat = widest_concat_of(value); concat && nesting < kMostNestedConcats) {
    const std::vector<Value> inputs = concat.inputs();
    const Tensor whole = allocate(concat.output(), layout, nesting + 1);
    const Tensor part =
        concat_parts(concat, whole)[std::ranges::find(inputs, value) - inputs.begin()];
    if (fits(part)) return tensors_[value] = part;
  }
  return tensors_[value] = add_temporary(value, layout);
}

Tensor Storage::add_temporary(Value value, const Axes& layout) {
  Sizes padded = sizes_of(value);
  // A reshape may join rows, which after padding would take a copy.
  if (layout.empty() || !padded[layout.back()].is_fixed() ||
      product(padded).highest() <= padded[layout.back()].number() ||
      value.sole_user().is("reshape"))
    return plan_.buffers.add_temporary(value.dtype(), padded, layout);
  const int64_t axis = layout.back();
  const int64_t extent = padded[axis].number();
  padded[axis] = choose_row_pitch(extent, value.dtype());
  return plan_.buffers.add_temporary(value.dtype(), padded, layout).sliced(axis, 0, extent);
}

Tensor Storage::allocate_sums(Value image, const Size& parts) {
  const Sizes dims = sizes_of(image);
  if (!sums_.contains(image))
    sums_[image] =
        plan_.buffers.add_temporary(DType::f32, {dims[0], dims[1], parts}, channels_last(3));
  return sums_.at(image);
}

std::optional<Tensor> Storage::sums_of(Value image) const {
  const auto found = sums_.find(image);
  return found == sums_.end() ? std::nullopt : std::optional(found->second);
}

void Storage::finish_outputs() {
  for (const auto& [value, output] : outputs_) {
    if (!is_same_view(of(value), output)) add_copy(plan_, of(value), output);
  }
}

std::vector<Tensor> concat_parts(Node concat, const Tensor& whole) {
  const int64_t axis = concat.get_int("axis");
  std::vector<Tensor> parts;
  Size start = 0;
  for (const Value input : concat.inputs()) {
    parts.push_back(whole.sliced(axis, start, Size::of(input.extent(axis))));
    start += parts.back().dims[axis];
  }
  return parts;
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.buffer == b.buffer && a.offset == b.offset &&
         std::ranges::all_of(axis_range(0, a.rank()), [&](int64_t axis) {
           return a.dims[axis] == 1 || a.strides[axis] == b.strides[axis];
         });
}

}  // namespace graft::kernelgen
