#include "opencl/codegen/ranges.hpp"

#include <algorithm>

namespace graft::opencl {
namespace {

using kernelgen::Op;
__extension__ using Wide = __int128;

// Unbounded if the operation might wrap.
Range spanning(std::initializer_list<Wide> values, int64_t multiple) {
  const auto [lowest, highest] = std::minmax(values);
  if (lowest < -(Wide{1} << 62) || highest > Wide{1} << 62) return {};
  return {true, static_cast<int64_t>(lowest), static_cast<int64_t>(highest),
          std::min(multiple, kLargestMultiple)};
}

Range combined(Op op, const Range& a, const Range& b) {
  if (!a.is_bounded || !b.is_bounded) return {};
  const Wide low = a.lowest;
  const Wide high = a.highest;
  const int64_t common = std::min(a.multiple, b.multiple);
  switch (op) {
    case Op::add: return spanning({low + b.lowest, high + b.highest}, common);
    case Op::sub: return spanning({low - b.highest, high - b.lowest}, common);
    case Op::mul:
      return spanning({low * b.lowest, low * b.highest, high * b.lowest, high * b.highest},
                      a.multiple * b.multiple);
    case Op::div:
      if (b.lowest <= 0) return {};
      return spanning({low / b.lowest, low / b.highest, high / b.lowest, high / b.highest}, 1);
    case Op::rem:
      if (b.lowest <= 0) return {};
      return spanning({low < 0 ? 1 - b.highest : 0, b.highest - 1}, common);
    case Op::select: return spanning({low, high, b.lowest, b.highest}, common);
    case Op::loop: return spanning({low, high, b.highest}, 1);
    default: return {};
  }
}

}  // namespace

std::vector<Range> find_ranges(const kernelgen::Kernel& kernel, int64_t tasks) {
  std::vector<Range> ranges;
  ranges.reserve(kernel.body.size());
  const auto range_of = [&](const kernelgen::Instruction& at) -> Range {
    if (at.type != kernelgen::Type{}) return {};
    const auto [a, b, c] = at.operands;
    switch (at.op) {
      case Op::constant: return spanning({at.number}, multiple_in(at.number % kLargestMultiple));
      case Op::size: {
        const kernelgen::OpenSize& size = kernel.sizes[at.number];
        // No tensor is larger, so no extent or stride is.
        constexpr int64_t kLargest = int64_t{1} << 48;
        return spanning({std::max(size.lowest, -kLargest), std::min(size.highest, kLargest)},
                        multiple_in(size.multiple));
      }
      case Op::task: return spanning({0, tasks - 1}, 1);
      case Op::worker: return spanning({0, kernel.workers - 1}, 1);
      case Op::sub_group: return spanning({0, kernel.workers}, 1);
      case Op::select: return combined(at.op, ranges[b], ranges[c]);
      default:
        return a == kernelgen::kNoRef || b == kernelgen::kNoRef
                   ? Range()
                   : combined(at.op, ranges[a], ranges[b]);
    }
  };
  for (const kernelgen::Instruction& instruction : kernel.body)
    ranges.push_back(range_of(instruction));
  return ranges;
}

}  // namespace graft::opencl
