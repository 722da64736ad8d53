#include "kernelgen/program/kernel_table.hpp"

#include <utility>

#include "kernelgen/ir/verifier.hpp"

namespace graft::kernelgen {
namespace {

// A size is not negative, so a wide datum takes two.
constexpr int kWordBits = 32;
constexpr int64_t kWordMask = (int64_t{1} << kWordBits) - 1;

DType bits_like(DType dtype) {
  switch (byte_width(dtype)) {
    case 1: return DType::u8;
    case 2: return DType::u16;
    case 4: return DType::u32;
    default: return DType::u64;
  }
}

Ref append(Kernel& kernel, Op op, Type type, Ref a = kNoRef, Ref b = kNoRef, int64_t number = 0) {
  kernel.body.push_back({.op = op, .type = type, .operands = {a, b, kNoRef}, .number = number});
  return static_cast<Ref>(kernel.body.size() - 1);
}

Ref append_parameter(Kernel& kernel, Type type) {
  const Type bits{bits_like(type.dtype), 1};
  const auto word = [&] {
    kernel.sizes.push_back({0, kWordMask, 1});
    const Ref size = append(kernel, Op::size, {}, kNoRef, kNoRef, std::ssize(kernel.sizes) - 1);
    return append(kernel, Op::convert, bits, size);
  };
  Ref value = word();
  if (bits.dtype == DType::u64) {
    const Ref distance = append(kernel, Op::constant, bits, kNoRef, kNoRef, kWordBits);
    const Ref high = append(kernel, Op::shift_left, bits, word(), distance);
    value = append(kernel, Op::bit_or, bits, value, high);
  }
  if (type.dtype != bits.dtype)
    value =
        append(kernel, is_float(type.dtype) ? Op::bitcast : Op::convert, {type.dtype, 1}, value);
  return type.lanes == 1 ? value : append(kernel, Op::splat, type, value);
}

}  // namespace

int32_t KernelTable::add(Kernel kernel, Data& data) {
  std::vector<DType> dtypes;
  for (Instruction& at : kernel.body) {
    if (!at.is_datum) continue;
    data.push_back(std::exchange(at.number, 0));
    dtypes.push_back(at.type.dtype);
  }
  const auto [known, is_new] =
      numbers_.try_emplace(std::move(kernel), static_cast<int32_t>(entries_.size()));
  if (is_new)
    entries_.push_back({&known->first, data, std::move(dtypes), std::vector<bool>(data.size())});
  Entry& entry = entries_[known->second];
  for (size_t i = 0; i < data.size(); ++i)
    entry.varies[i] = entry.varies[i] || data[i] != entry.first[i];
  return known->second;
}

Sizes KernelTable::sizes_for(int32_t kernel, const Data& data) const {
  const Entry& entry = entries_[kernel];
  Sizes sizes;
  for (size_t i = 0; i < data.size(); ++i) {
    if (!entry.varies[i]) continue;
    sizes.emplace_back(data[i] & kWordMask);
    if (byte_width(entry.dtypes[i]) == 8) sizes.emplace_back((data[i] >> kWordBits) & kWordMask);
  }
  return sizes;
}

// The parameters are read first, so that no loop does that.
Kernel KernelTable::fill_in(const Entry& entry) {
  const std::vector<Instruction>& blank = entry.blank->body;
  Kernel kernel = *entry.blank;
  kernel.body.clear();
  std::vector<Ref> moved(blank.size(), kNoRef);
  for (size_t ref = 0, datum = 0; ref < blank.size(); ++ref) {
    if (blank[ref].is_datum && entry.varies[datum++])
      moved[ref] = append_parameter(kernel, blank[ref].type);
  }
  for (size_t ref = 0, datum = 0; ref < blank.size(); ++ref) {
    Instruction at = blank[ref];
    if (at.is_datum) at.number = entry.first[datum++];
    if (moved[ref] != kNoRef) continue;
    for (Ref& operand : at.operands) {
      if (operand != kNoRef) operand = moved.at(operand);
    }
    moved[ref] = static_cast<Ref>(kernel.body.size());
    kernel.body.push_back(std::move(at));
  }
  return kernel;
}

std::vector<Kernel> KernelTable::finish() const {
  std::vector<Kernel> kernels;
  kernels.reserve(entries_.size());
  for (const Entry& entry : entries_) verify(kernels.emplace_back(fill_in(entry)));
  return kernels;
}

}  // namespace graft::kernelgen
