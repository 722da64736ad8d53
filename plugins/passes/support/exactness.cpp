#include "support/exactness.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "support/values.hpp"

namespace graft::passes {
namespace {

// The largest power of two that divides a finite number.
double lowest_bit(double magnitude) {
  const auto bits = std::bit_cast<uint64_t>(magnitude);
  constexpr int kFractionBits = 52;
  return std::countr_zero(bits) >= kFractionBits
             ? magnitude
             : magnitude - std::bit_cast<double>(bits & (bits - 1));
}

// Reads only as far as it has to, which for a trained filter is a few dozen weights.
bool is_hand_made(Value weights, int64_t first, int64_t count) {
  constexpr size_t kFewMagnitudes = 16;
  constexpr double kMostUnits = 1 << 12;  // Leaves half of f32's bits to the input and the sum.
  constexpr double kDead = 1e-12;         // Weight decay leaves filters of nothing but such.
  const DType dtype = weights.dtype();
  const std::byte* elements = weights.bytes().data();
  std::array<double, kFewMagnitudes + 1> magnitudes{};
  size_t distinct = 0;
  double lowest = 0;
  double highest = 0;
  double unit = INFINITY;  // The largest power of two that divides all.
  for (int64_t index = first; index < first + count; ++index) {
    const auto weight = load_element<double>(dtype, elements, index);
    if (weight == 0 || !std::isfinite(weight)) continue;
    lowest = std::min(lowest, weight);
    highest = std::max(highest, weight);
    const double magnitude = std::abs(weight);
    if (distinct <= kFewMagnitudes && std::ranges::count(magnitudes, magnitude) == 0)
      magnitudes[distinct++] = magnitude;
    unit = std::min(unit, lowest_bit(magnitude));
    const bool has_both_signs = lowest < 0 && highest > 0;
    if (has_both_signs && distinct > kFewMagnitudes &&
        std::max(highest, -lowest) > kMostUnits * unit)
      return false;
  }
  return std::max(highest, -lowest) > kDead;
}

// PRelu, Elu and their kin compare with 0 to choose between two branches that meet there.
bool only_bends_at_zero(Node comparison) {
  const bool is_zero_first = uniform_value(comparison.input(0)) == 0;
  if (!is_zero_first && uniform_value(comparison.input(1)) != 0) return false;
  const Value x = comparison.input(is_zero_first ? 1 : 0);
  const auto follows_x = [&](Value value) {
    return value == x || (value.is_produced_by("expm1") && value.producer().input(0) == x);
  };
  const auto vanishes_with_x = [&](Value branch) {
    return follows_x(branch) || uniform_value(branch) == 0 ||
           (branch.is_produced_by("mul") &&
            std::ranges::any_of(branch.producer().inputs(), follows_x));
  };
  return !comparison.output().is_output() &&
         std::ranges::all_of(comparison.output().users(), [&](Node user) {
           return user.is("select") && vanishes_with_x(user.input(1)) &&
                  vanishes_with_x(user.input(2));
         });
}

bool is_discrete(Node node) {
  if (node.is("cast")) return !is_float(node.output().dtype());
  if (is_among(node, {"less", "less_equal"})) return !only_bends_at_zero(node);
  return is_among(node, {"equal", "floor", "ceil", "round", "rem", "bitcast", "quantize", "top_k",
                         "sort", "rank_rows", "suppress_boxes"});
}

// After a trained layer, an earlier rounding error is one among many.
bool mixes(Node node) {
  if (is_among(node, {"conv", "conv_transpose", "matmul"})) return !has_hand_made_weights(node);
  return node.is("attention");
}

}  // namespace

bool has_hand_made_weights(Node layer) {
  const Value weights = layer.input(1);
  if (!weights.is_constant() || weights.element_count() == 0) return false;
  const int64_t filters = layer.is("conv") ? weights.dim(0) : 1;
  const int64_t size = weights.element_count() / filters;
  // A short filter has few magnitudes or one sign by chance, so those are judged together.
  constexpr int64_t kShortestJudged = 36;
  if (size < kShortestJudged) return is_hand_made(weights, 0, weights.element_count());
  for (int64_t filter = 0; filter < filters; ++filter) {
    if (is_hand_made(weights, filter * size, size)) return true;
  }
  return false;
}

DecisiveValues::DecisiveValues(const Graph& graph) {
  for (const Node node : graph.nodes().reversed()) {
    const bool is_read_closely =
        std::ranges::any_of(node.outputs(), [&](Value output) { return contains(output); });
    if (!is_discrete(node) && (!is_read_closely || mixes(node))) continue;
    for (const Value input : node.inputs()) {
      if (input && is_float(input.dtype())) values_.insert(input);
    }
  }
}

}  // namespace graft::passes
