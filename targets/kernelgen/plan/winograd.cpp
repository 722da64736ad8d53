#include "kernelgen/plan/winograd.hpp"

#include <cmath>

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/knobs.hpp"
#include "kernelgen/plan/winograd_transform.hpp"

namespace graft::kernelgen {
namespace {

constexpr int64_t kTaps = Winograd::kTaps;
using Filter = std::array<float, kTaps * kTaps>;

void transform_filter(const WinogradTransform& down, const WinogradTransform& across,
                      const Filter& taps, float* out, int64_t plane_stride) {
  for (int64_t y = 0; y < down.points(); ++y) {
    std::array<double, kTaps> row{};
    for (int64_t i = 0; i < kTaps; ++i) {
      for (int64_t j = 0; j < kTaps; ++j) row[j] += down.filter_row(y)[i] * taps[i * kTaps + j];
    }
    for (int64_t x = 0; x < across.points(); ++x) {
      const auto& g = across.filter_row(x);
      out[(y * across.points() + x) * plane_stride] =
          static_cast<float>(g[0] * row[0] + g[1] * row[1] + g[2] * row[2]);
    }
  }
}

// [panel, plane, channel, filter in the panel]
Tensor transformed_weights(Plan& plan, const Tensor& weights, const WinogradKnobs& knobs) {
  const WinogradTransform down(knobs.patch_height);
  const WinogradTransform across(knobs.patch_width);
  const int64_t planes = down.points() * across.points();
  const int64_t filters = weights.dims[0].number();
  const int64_t channels = weights.dims[1].number();
  const int64_t width = knobs.tile.columns;
  const int64_t pitch = knobs.tile.pitch();
  const int64_t panels = ceil_div(filters, width);
  const std::byte* elements = plan.buffers.constant_data(weights);
  const auto fill = [=, dtype = weights.dtype,
                     strides = numbers_of(weights.strides)](std::byte* bytes) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      const int64_t first = std::min(panel * width, filters - width) * strides[0];
      for (int64_t channel = 0; channel < channels; ++channel) {
        float* out =
            reinterpret_cast<float*>(bytes) + (panel * planes * channels + channel) * pitch;
        for (int64_t filter = 0; filter < width; ++filter) {
          Filter taps{};
          for (int64_t tap = 0; tap < kTaps * kTaps; ++tap) {
            const int64_t at = first + filter * strides[0] + channel * strides[1] +
                               tap / kTaps * strides[2] + tap % kTaps * strides[3];
            // Most weights are f32, and are spared the call.
            taps[tap] = dtype == DType::f32 ? reinterpret_cast<const float*>(elements)[at]
                                            : load_element<float>(dtype, elements, at);
          }
          transform_filter(down, across, taps, out + filter, channels * pitch);
        }
      }
    }
  };
  const std::string identity =
      concat("winograd ", Dims{knobs.patch_height, knobs.patch_width, width}, " of ",
             plan.buffers.identity_of(weights));
  return plan.buffers.add_weights(DType::f32, {panels, planes, channels, pitch}, {identity, fill});
}

}  // namespace

bool suits_winograd(const Plan& plan, const Window& window, int64_t groups, const Tensor& weights) {
  const Dims ones{1, 1};
  // Its blocks need a large cache for each thread, and f16 would lose too much of its weights.
  return plan.machine().family().has_own_caches && !plan.machine().stores_halves &&
         plan.may_approximate() && computed_as(weights.dtype) == DType::f32 && groups == 1 &&
         weights.count() != 0 && window.taps == Dims{kTaps, kTaps} && window.strides == ones &&
         window.dilations == ones &&
         // Larger ones would overflow in the transform.
         plan.buffers.all_elements(weights, [](double weight) { return std::abs(weight) < 1e30; });
}

void plan_winograd(Plan& plan, const Convolution& convolution, const WinogradSize& size,
                   const WinogradKnobs& modelled) {
  const WinogradKnobs knobs = tuned(plan, size, modelled);
  const int64_t modelled_tiles =
      ceil_div(size.patches(knobs.patch_height, knobs.patch_width), knobs.tile.rows);
  Winograd work{.input = contiguous_along(plan, convolution.input, 1),
                .weights = transformed_weights(plan, convolution.weights, knobs),
                .bias = convolution.bias,
                .pads_before = convolution.window.pads_before,
                .epilogue = convolution.epilogue,
                .patch_height = knobs.patch_height,
                .patch_width = knobs.patch_width,
                .tile = knobs.tile,
                .blocks = knobs.blocks,
                .block_tiles = ceil_div(modelled_tiles, knobs.blocks),
                .filter_parts = knobs.filter_parts};
  if (!work.patches().is_fixed()) {
    // Threads share the blocks evenly, or else the filters of the only one.
    const int64_t threads = plan.machine().threads;
    const Size needed = ceil_div(work.patches(), work.block_tiles * knobs.tile.rows);
    work.blocks = smaller(round_up(needed, threads), larger(2 * needed - 1, 1));
    work.filter_parts = smaller(ceil_div(threads, work.blocks), work.weights.dims[0]);
  }
  plan.add(std::move(work));
}

}  // namespace graft::kernelgen
