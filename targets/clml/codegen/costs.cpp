#include "clml/codegen/costs.hpp"

#include <algorithm>

namespace graft::clml {
namespace {

double count_of(Value value) { return static_cast<double>(value.element_count()); }

double flops_of(Node core) {
  const auto over = [&](Value value, int64_t axis) {
    return count_of(value) / static_cast<double>(value.dim(axis));
  };
  if (core.is("conv")) return 2 * over(core.output(), 1) * count_of(core.input(1));
  if (core.is("conv_transpose")) return 2 * over(core.input(0), 1) * count_of(core.input(1));
  if (core.is("matmul")) return 2 * over(core.output(), -1) * count_of(core.input(1));
  if (core.is("attention"))
    return 2 * (count_of(core.input(0)) + count_of(core.output())) *
           static_cast<double>(core.input(1).dim(-2));
  return 0;
}

// Generated kernels do all else on the way, or by views.
bool needs_launch(Node core) {
  return flops_of(core) > 0 || core.is("pool") || core.is("reduce") || core.is("softmax") ||
         core.is("layer_norm");
}

}  // namespace

// A border ends a fusion: that is one more launch, and the tensors go through memory once more.
Cost cost_of(const Chain& chain, const graft_clml_speed& speed) {
  double elements = count_of(chain.result());
  for (const Value input : chain.nodes().front().inputs())
    elements += input && !input.is_constant() ? count_of(input) : 0;
  const double work = (flops_of(chain.core) / speed.flops_per_second) +
                      (needs_launch(chain.core) ? speed.launch_seconds : 0);
  const double border = (elements * sizeof(float) / speed.bytes_per_second) + speed.launch_seconds;
  const auto nanoseconds = [](double seconds) {
    return static_cast<uint64_t>(std::clamp(seconds * 1e9, 0.0, 1e18));
  };
  return {nanoseconds(work), nanoseconds(border)};
}

}  // namespace graft::clml
