#include "kernelgen/fusion/epilogue.hpp"

#include <algorithm>

#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

Pointer Place::in(KernelWriter& k, const Tensor& tensor) const {
  Pointer at = k.pointer(tensor);
  for (const Part& part : parts) at = at + offset_at(tensor.walk(part.axes), part.index);
  return at;
}

Expr Place::load(KernelWriter& k, const Tensor& tensor) const {
  const Size stride = lane_stride(tensor);
  return stride == 0 ? in(k, tensor).load() : in(k, tensor).load(lanes, stride);
}

void Place::store(KernelWriter& k, const Tensor& tensor, const Expr& value) const {
  k.store_own(in(k, tensor), value, foreign_lanes, lane_stride(tensor));
}

Epilogue::Term Epilogue::add(Entry entry) {
  entries_.push_back(std::move(entry));
  return last_term();
}

Epilogue::Term Epilogue::add_result(DType dtype) {
  return add({.kind = Entry::Kind::result, .dtype = dtype});
}
Epilogue::Term Epilogue::add_operand(const Tensor& tensor) {
  return add({.kind = Entry::Kind::operand, .tensor = tensor});
}
Epilogue::Term Epilogue::add_scalar(DType dtype, int64_t bits) {
  return add({.kind = Entry::Kind::scalar, .dtype = dtype, .bits = bits});
}

Epilogue::Term Epilogue::add_function(ElementFunction function, std::vector<Term> operands) {
  return add({.kind = Entry::Kind::function,
              .function = std::move(function),
              .operands = std::move(operands)});
}

Epilogue::Term Epilogue::add_lookup(const Tensor& table, Term index, Step axis, bool is_on_axis) {
  return add({.kind = Entry::Kind::lookup,
              .tensor = table,
              .operands = {index},
              .axis = std::move(axis),
              .is_on_axis = is_on_axis});
}

Epilogue::Term Epilogue::add_byte_lookup(const Tensor& table, Term index) {
  return add({.kind = Entry::Kind::byte_lookup,
              .tensor = table,
              .function = {{}, 8},
              .operands = {index}});
}

void Epilogue::set_output(const Tensor& output) {
  output_ = output;
  for (Entry& entry : entries_) {
    if (entry.tensor) entry.tensor = entry.tensor->broadcast(output.dims);
  }
}

Epilogue Epilogue::viewed(const std::function<Tensor(const Tensor&)>& view) const {
  Epilogue other = *this;
  other.output_ = view(output_);
  for (Entry& entry : other.entries_) {
    if (entry.tensor) entry.tensor = view(*entry.tensor);
  }
  return other;
}

std::vector<Tensor> Epilogue::tensors() const {
  std::vector<Tensor> all{output_};
  for (const Entry& entry : entries_) {
    if (entry.tensor) all.push_back(*entry.tensor);
  }
  return all;
}

int64_t Epilogue::cost() const {
  int64_t total = 0;
  for (const Entry& entry : entries_) total += entry.function.cost;
  return total;
}

bool Epilogue::has_lookups() const {
  return std::ranges::count(entries_, Entry::Kind::lookup, &Entry::kind) > 0;
}

Expr Epilogue::look_up(KernelWriter& k, const Place& place, const Entry& entry, const Expr& index) {
  const Tensor& table = *entry.tensor;
  const Expr offset =
      (entry.is_on_axis ? cast(index, DType::i64) : wrap_index(index, entry.axis.extent)) *
      entry.axis.stride;
  if (entry.axis.extent == 0) return k.constant({table.dtype, 1}, 0);
  const auto fetch = [&] {
    const Pointer first = place.in(k, table);
    const Size stride = place.lane_stride(table);
    if (index.lanes() == 1) return (first + offset).load(place.lanes, stride);
    const Pointer found = k.local(table.dtype, place.lanes);
    const Expr* active = k.active_of(place.lanes);
    for (int64_t lane = 0; lane < place.lanes; ++lane) {
      const Expr cell = active ? at_most(*active - 1, lane) : Expr(lane);
      (found + lane).store((first + take_lanes(offset, lane, 1) + cell * stride).load());
    }
    return found.load(place.lanes);
  };
  if (entry.axis.extent.lowest() > 0) return fetch();
  // A bad index reads the first entry instead, which an empty table lacks.
  const Variable value = k.variable({table.dtype, place.lanes}, 0);
  k.when(entry.axis.extent > 0, [&] { value.set(fetch()); });
  return value.get();
}

void Epilogue::prefetch(KernelWriter& k, const Place& place) const {
  if (!k.machine().family().has_own_caches) return;
  for (const Tensor& tensor : tensors()) {
    if (place.lane_stride(tensor) != 1 ||
        tensor.bytes().typical() <= k.machine().threads * k.machine().l1_bytes)
      continue;
    const Pointer first = place.in(k, tensor);
    for (int64_t lane = 0; lane < place.lanes; lane += kCacheLine / byte_width(tensor.dtype))
      (first + lane).prefetch();
  }
}

Expr Epilogue::evaluate(KernelWriter& k, const Place& place, const Expr& result) const {
  std::vector<Expr> values;
  values.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    std::vector<Expr> operands;
    operands.reserve(entry.operands.size());
    for (const Term term : entry.operands) operands.push_back(values[term]);
    switch (entry.kind) {
      case Entry::Kind::result: values.push_back(cast(result, entry.dtype)); break;
      case Entry::Kind::operand: values.push_back(place.load(k, *entry.tensor)); break;
      case Entry::Kind::scalar: values.push_back(k.constant_bits(entry.dtype, entry.bits)); break;
      case Entry::Kind::function: values.push_back(entry.function.apply(operands)); break;
      case Entry::Kind::lookup: values.push_back(look_up(k, place, entry, operands[0])); break;
      case Entry::Kind::byte_lookup:
        values.push_back(k.pointer(*entry.tensor).look_up(operands[0]));
        break;
    }
  }
  return splat(values.back(), place.lanes);
}

Expr Epilogue::store(KernelWriter& k, const Place& place, const Expr& result) const {
  const Expr stored = evaluate(k, place, result);
  place.store(k, output_, stored);
  return stored;
}

std::vector<Epilogue> flattened(std::vector<Epilogue> works) {
  const Axes layout = works[0].output().layout();
  std::vector<Tensor> tensors;
  for (const Epilogue& work : works) {
    for (const Tensor& tensor : work.tensors()) tensors.push_back(tensor.transposed(layout));
  }
  Sizes dims;
  int64_t outer = -1;
  for (int64_t axis = 0; axis < std::ssize(layout); ++axis) {
    const Size extent = tensors[0].dims[axis];
    if (extent == 1) continue;
    const auto continues = [&](const Tensor& tensor) {
      return tensor.strides[outer] == extent * tensor.strides[axis];
    };
    if (outer >= 0 && std::ranges::all_of(tensors, continues)) {
      dims.back() *= extent;
    } else {
      dims.push_back(extent);
    }
    outer = axis;
  }
  if (dims.empty()) dims.emplace_back(1);
  for (Epilogue& work : works)
    work = work.viewed(
        [&](const Tensor& tensor) { return tensor.transposed(layout).reshaped(dims).value(); });
  return works;
}

}  // namespace graft::kernelgen
