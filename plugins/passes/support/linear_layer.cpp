#include "support/linear_layer.hpp"

#include <cmath>

#include "support/exactness.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

// Weights as [rows, columns, taps]. Each of the first two stands for a channel: rows for all those
// of one side, and columns for those of the other side that are in the row's group.
struct WeightLayout {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t taps = 1;
  int64_t row_channels = 0;  // Less than `rows` in a stack of matrices.
  int64_t groups = 1;
  bool rows_are_outputs = false;
};

WeightLayout layout_of(Node node) {
  const Dims dims = node.input(1).dims();
  const int64_t count = element_count(dims);
  if (node.is("matmul"))
    return {.rows = count / dims.back(), .columns = dims.back(), .row_channels = dims.end()[-2]};
  return {.rows = dims[0],
          .columns = dims[1],
          .taps = count / (dims[0] * dims[1]),
          .row_channels = dims[0],
          .groups = node.get_int("groups"),
          .rows_are_outputs = node.is("conv")};
}

// What the weights of one output channel come to.
struct Totals {
  double peak = 0;         // The largest new magnitude.
  double input_shift = 0;  // What the input's shift adds. NaN if a weight is not finite.
};

template <DType Type>
[[gnu::flatten]] std::vector<Totals> scale_weights(const WeightLayout& layout,
                                                   const void* old_weights, void* new_weights,
                                                   const Affine& before, const Affine& after) {
  std::vector<Totals> totals(after.scale.size());
  const int64_t taps = layout.taps;
  int64_t index = 0;
  for (int64_t row = 0; row < layout.rows; ++row) {
    const int64_t own = row % layout.row_channels;
    const int64_t first = own / (layout.row_channels / layout.groups) * layout.columns;
    const auto scale_taps = [&](int64_t in, int64_t out, Totals sums) {
      const double factor = before.scale[in] * after.scale[out];
      const double shift = before.shift[in];
      for (const int64_t end = index + taps; index < end; ++index) {
        const auto weight = load_element<double>(Type, old_weights, index);
        store_element(Type, new_weights, index, weight * factor);
        sums.peak = std::max(sums.peak, std::abs(weight * factor));
        sums.input_shift += weight * shift;
      }
      return sums;
    };
    const int64_t last = first + layout.columns;
    if (layout.rows_are_outputs) {
      Totals sums = totals[own];
      for (int64_t in = first; in < last; ++in) sums = scale_taps(in, own, sums);
      totals[own] = sums;
    } else {
      for (int64_t out = first; out < last; ++out) totals[out] = scale_taps(own, out, totals[out]);
    }
  }
  return totals;
}

auto weight_scaler(DType dtype) {
  switch (dtype) {
    case DType::f16: return scale_weights<DType::f16>;
    case DType::bf16: return scale_weights<DType::bf16>;
    case DType::f32: return scale_weights<DType::f32>;
    default: return scale_weights<DType::f64>;
  }
}

bool stays_finite(DType dtype, double number) {
  alignas(double) std::array<std::byte, sizeof(double)> element{};
  store_element(dtype, element.data(), 0, number);
  return std::isfinite(load_element<double>(dtype, element.data(), 0));
}

// In the wider types, only a channel that is as good as dead lies below the normal range.
bool loses_digits(DType dtype, double peak) {
  constexpr double kSmallestNormalHalf = 0x1p-14;
  return dtype == DType::f16 && peak > 0 && peak < kSmallestNormalHalf;
}

}  // namespace

std::vector<LinearLayer> LinearLayer::all_in(const Graph& graph) {
  const DecisiveValues decisive(graph);
  std::vector<LinearLayer> layers;
  for (const Node node : graph.nodes()) {
    if (const auto layer = of(node); layer && !decisive.need_exact(node)) layers.push_back(*layer);
  }
  return layers;
}

std::optional<LinearLayer> LinearLayer::of(Node node) {
  if (!node.is("conv") && !node.is("conv_transpose") && !node.is("matmul")) return std::nullopt;
  const Value weights = node.input(1);
  const Value bias = node.input(2);
  if (!is_float(weights.dtype()) || !weights.is_constant() || weights.bytes().empty() ||
      (bias && !bias.is_constant())) {
    return std::nullopt;
  }
  return LinearLayer(node);
}

Channels LinearLayer::channels_of(Value value) const {
  const int64_t axis = node_.is("matmul") ? value.rank() - 1 : 1;
  return {stride_of(value.shape(), axis), value.dim(axis)};
}

bool LinearLayer::takes_input_shift() const {
  if (node_.is("matmul")) return weights().rank() == 2;
  const Dims none(weights().rank() - 2, 0);
  return node_.is("conv") && node_.get_ints("pads_before") == none &&
         node_.get_ints("pads_after") == none;
}

Value LinearLayer::absorb(Graph& graph, Value x, const Affine& before, const Affine& after) const {
  const DType dtype = weights().dtype();
  std::vector<Totals> totals;
  const Value scaled = graph.build_constant(dtype, weights().dims(), [&](std::span<std::byte> to) {
    totals =
        weight_scaler(dtype)(layout_of(node_), weights().bytes().data(), to.data(), before, after);
  });

  const Value old_bias = node_.input(2);
  std::vector<double> bias =
      old_bias ? old_bias.to_vector<double>() : std::vector<double>(totals.size());
  for (size_t c = 0; c < bias.size(); ++c) {
    bias[c] = ((bias[c] + totals[c].input_shift) * after.scale[c]) + after.shift[c];
    if (!stays_finite(dtype, bias[c]) || !stays_finite(dtype, totals[c].peak) ||
        loses_digits(dtype, totals[c].peak)) {
      return {};
    }
  }
  const bool has_bias = old_bias || before.has_shift() || after.has_shift();
  const Value new_bias = has_bias ? graph.constant(dtype, {std::ssize(bias)}, bias) : Value();
  return graph.add(node_.op(), {x, scaled, new_bias}, node_.attributes());
}

bool CopyBudget::allows(const LinearLayer& layer) {
  const size_t bytes = layer.weights().sole_user() ? 0 : layer.weights().bytes().size();
  if (bytes > bytes_left_) return false;
  bytes_left_ -= bytes;
  return true;
}

}  // namespace graft::passes
