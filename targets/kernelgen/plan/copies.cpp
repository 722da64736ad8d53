#include "kernelgen/plan/copies.hpp"

#include <cmath>
#include <cstring>

namespace graft::kernelgen {
namespace {

struct FixedStep {
  int64_t extent;
  int64_t stride;
};

template <class Bits>
void copy_line(const void* from, FixedStep read, void* to, int64_t write_stride) {
  for (int64_t i = 0; i < read.extent; ++i) {
    std::memcpy(static_cast<Bits*>(to) + i * write_stride,
                static_cast<const Bits*>(from) + i * read.stride, sizeof(Bits));
  }
}

// `from` and `to` are the first elements of the transfer's two views, from `axis` on.
void copy_now(const Transfer& transfer, int64_t axis, const std::byte* from, std::byte* to) {
  const DType source = transfer.from.dtype;
  const DType target = transfer.to.dtype;
  const FixedStep read{transfer.from.dims[axis].number(), transfer.from.strides[axis].number()};
  const int64_t write = transfer.to.strides[axis].number();
  if (axis + 1 < transfer.from.rank()) {
    for (int64_t i = 0; i < read.extent; ++i) {
      copy_now(transfer, axis + 1, from + i * read.stride * byte_width(source),
               to + i * write * byte_width(target));
    }
  } else if (source != target) {
    for (int64_t i = 0; i < read.extent; ++i)
      store_element(target, to, i * write, load_element<double>(source, from, i * read.stride));
  } else {
    switch (byte_width(source)) {
      case 1: return copy_line<uint8_t>(from, read, to, write);
      case 2: return copy_line<uint16_t>(from, read, to, write);
      case 4: return copy_line<uint32_t>(from, read, to, write);
      default: return copy_line<uint64_t>(from, read, to, write);
    }
  }
}

template <DType Narrow>
bool survives_as(double number) {
  uint16_t bits = 0;
  store_element(Narrow, &bits, 0, number);
  return load_element<double>(Narrow, &bits, 0) == number;
}

}  // namespace

void add_copy(Plan& plan, const Tensor& from, const Tensor& to) {
  add_map(plan, copy_of(from, to), "copy");
}

void add_pad(Plan& plan, const Tensor& from, const Tensor& fill, const Sizes& before,
             const Tensor& to) {
  if (plan.machine().has_dear_launches && from.count() != 0 && to.rank() > 0)
    return plan.add(Pad{from, fill, before, to});
  // A few channels and their padding are written together, a cell after the other.
  const int64_t last = to.rank() > 1 ? to.layout().back() : -1;
  const bool has_columns = last >= 0 && plan.machine().family().has_own_caches &&
                           to.dims[last] != from.dims[last] && before[last] == 0 &&
                           to.dims[last].is_fixed() && from.dims[last].is_fixed() &&
                           to.dims[last].number() <= kMostColumns;
  Tensor inside = to;
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    if (has_columns && axis == last) continue;
    const Size end = before[axis] + from.dims[axis];
    add_copy(plan, fill, inside.sliced(axis, 0, before[axis]));
    add_copy(plan, fill, inside.sliced(axis, end, to.dims[axis] - end));
    inside = inside.sliced(axis, before[axis], from.dims[axis]);
  }
  if (!has_columns) return add_copy(plan, from, inside);
  if (inside.count() == 0) return;
  std::vector<Epilogue> columns;
  for (const int64_t i : axis_range(0, to.dims[last].number()))
    columns.push_back(copy_of(i < from.dims[last].number() ? from.sliced(last, i, 1) : fill,
                              inside.sliced(last, i, 1)));
  add_columns(plan, columns, "copy");
}

Tensor scalar_of(Plan& plan, DType dtype, double number) {
  const auto write = [=](std::byte* element) { store_element(dtype, element, 0, number); };
  return plan.buffers.add_weights(dtype, {}, {concat("fill ", number), write});
}

Tensor with_padding(Plan& plan, const Tensor& x, const Sizes& before, const Sizes& after,
                    const Axes& layout, DType dtype, const std::optional<Tensor>& fill) {
  Sizes dims = x.dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) dims[axis] += before[axis] + after[axis];
  if (dims == x.dims) return x;
  const Tensor result = plan.buffers.add_temporary(dtype, dims, layout);
  add_pad(plan, x, fill ? *fill : scalar_of(plan, dtype, 0), before, result);
  return result;
}

Tensor in_whole_groups(Plan& plan, const Tensor& x, int64_t axis, int64_t group, DType dtype) {
  if (x.dims[axis] % group == 0) return x;
  const Sizes none(x.rank(), 0);
  Sizes after = none;
  after[axis] = round_up(x.dims[axis], group) - x.dims[axis];
  if (!plan.buffers.constant_data(x))
    return with_padding(plan, x, none, after, with_innermost(axis_range(0, x.rank()), axis), dtype);
  Sizes dims = x.dims;
  dims[axis] += after[axis];
  return plan.buffers.as_constant(rearranged(plan, x, dtype, dims, [&](const Tensor& result) {
    return std::vector<Transfer>{{x, result.sliced(axis, 0, x.dims[axis])}};
  }));
}

Tensor rearranged(Plan& plan, const Tensor& source, DType dtype, const Sizes& dims,
                  const std::function<std::vector<Transfer>(const Tensor&)>& transfers,
                  bool prefers_image) {
  const std::byte* elements = plan.buffers.constant_data(source);
  if (!elements) {
    const Tensor result = plan.buffers.add_temporary(dtype, dims);
    for (const Transfer& transfer : transfers(result)) add_copy(plan, transfer.from, transfer.to);
    return result;
  }
  const std::vector<Transfer> all =
      transfers(Tensor::dense(0, dtype, dims, axis_range(0, std::ssize(dims))));
  std::string identity;
  for (const auto& [from, to] : all)
    identity += concat(plan.buffers.identity_of(from), " to ", to.offset, to.strides, ' ');
  const auto fill = [=](std::byte* result) {
    for (const auto& [from, to] : all) {
      if (from.count() == 0) continue;
      const Axes order = to.layout();
      copy_now({from.transposed(order).unsqueezed(0), to.transposed(order).unsqueezed(0)}, 0,
               elements + (from.offset - source.offset).number() * byte_width(from.dtype),
               result + to.offset.number() * byte_width(dtype));
    }
  };
  return plan.buffers.add_weights(dtype, dims, {identity, fill, prefers_image});
}

Tensor with_layout(Plan& plan, const Tensor& x, const Axes& layout, DType dtype) {
  Tensor distinct = x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.strides[axis] == 0 && x.dims[axis].highest() > 1 && axis != layout.back())
      distinct.dims[axis] = 1;
  }
  const Tensor copy =
      rearranged(plan, distinct, dtype, pick(distinct.dims, layout), [&](const Tensor& result) {
        return std::vector<Transfer>{{distinct.transposed(layout), result}};
      });
  return Tensor::dense(copy.buffer, dtype, distinct.dims, layout).broadcast(x.dims);
}

Tensor contiguous_along(Plan& plan, const Tensor& x, int64_t axis, std::optional<DType> dtype) {
  const DType wanted = dtype.value_or(x.dtype);
  if (x.is_contiguous_along(axis) && wanted == x.dtype) return x;
  return with_layout(plan, x, with_innermost(axis_range(0, x.rank()), axis), wanted);
}

DType narrowest_weights(const Plan& plan, const Tensor& weights, int64_t least_bytes) {
  const Machine& machine = plan.machine();
  const DType computed = computed_as(weights.dtype);
  if (!plan.buffers.constant_data(weights)) return computed;
  if (weights.dtype != DType::f32)
    return weights.dtype == DType::f16 && !machine.converts_f16 ? computed : weights.dtype;
  // A model that widens its 16-bit weights has had that folded. A GPU may rather have an image.
  if (!machine.family().has_own_caches || weights.bytes().number() < least_bytes) return computed;
  if (machine.converts_f16 && plan.buffers.all_elements(weights, survives_as<DType::f16>))
    return DType::f16;
  return plan.buffers.all_elements(weights, survives_as<DType::bf16>) ? DType::bf16 : computed;
}

}  // namespace graft::kernelgen
