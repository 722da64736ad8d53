#include "kernelgen/plan/winograd.hpp"

#include <cmath>

#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/knobs.hpp"

namespace graft::kernelgen {
namespace {

// The transforms are unrolled, and grow with the filter and its stride.
constexpr int64_t kMostTapsOfLine = 11;
constexpr int64_t kMostTapsOfSide = 7;
constexpr int64_t kMostStride = 2;

// Weights of [filters, channels, height, width], panel by panel and channel by channel.
class FilterReader {
 public:
  FilterReader(const Plan& plan, const Tensor& weights, int64_t groups, TileShape tile)
      : elements_(plan.buffers.constant_data(weights)),
        dtype_(weights.dtype),
        strides_(numbers_of(weights.strides)),
        taps_(all_offsets(weights.walk({2, 3}))),
        filters_(weights.dims[0].number() / groups),
        channels_(weights.dims[1].number()),
        groups_(groups),
        tile_(tile) {}

  int64_t panels() const { return groups_ * ceil_div(filters_, tile_.columns); }
  int64_t channels() const { return channels_; }

  // Calls `use(panel, channel, taps)`, with taps of [tap, filter in the panel].
  template <class Use>
  void for_each(const Use& use) const {
    std::vector<float> taps(taps_.size() * tile_.pitch());
    const int64_t in_group = panels() / groups_;
    for (int64_t panel = 0; panel < panels(); ++panel) {
      const int64_t first = (panel / in_group * filters_) +
                            std::min(panel % in_group * tile_.columns, filters_ - tile_.columns);
      for (int64_t channel = 0; channel < channels_; ++channel) {
        for (int64_t filter = 0; filter < tile_.columns; ++filter) {
          const int64_t start = ((first + filter) * strides_[0]) + (channel * strides_[1]);
          for (size_t tap = 0; tap < taps_.size(); ++tap)
            taps[(tap * tile_.pitch()) + filter] = at(start + taps_[tap]);
        }
        use(panel, channel, taps);
      }
    }
  }

 private:
  // Most weights are f32, and are spared the call.
  float at(int64_t index) const {
    return dtype_ == DType::f32 ? reinterpret_cast<const float*>(elements_)[index]
                                : load_element<float>(dtype_, elements_, index);
  }

  const std::byte* elements_;
  DType dtype_;
  Dims strides_;
  Dims taps_;
  int64_t filters_;
  int64_t channels_;
  int64_t groups_;
  TileShape tile_;
};

Tensor packed_taps(Plan& plan, const Tensor& weights, const Winograd& work) {
  const FilterReader reader(plan, weights, work.groups, work.tile);
  const DType dtype = narrowest_weights(plan, weights);
  const auto fill = [=](std::byte* bytes) {
    int64_t next = 0;
    reader.for_each([&](int64_t, int64_t, const std::vector<float>& taps) {
      if (dtype == DType::f32) {
        std::ranges::copy(taps, reinterpret_cast<float*>(bytes) + next);
        next += std::ssize(taps);
      } else {
        for (const float tap : taps) store_element(dtype, bytes, next++, tap);
      }
    });
  };
  const std::string identity = concat("taps ", Dims{work.groups, work.tile.columns}, " of ",
                                      plan.buffers.identity_of(weights));
  return plan.buffers.add_weights(
      dtype,
      {reader.panels(), reader.channels(), weights.dims[2] * weights.dims[3], work.tile.pitch()},
      {identity, fill});
}

// `to` is the sum of each of some rows, which follow each other, times its factor.
template <class Number>
void combine_rows(const Number* rows, const std::vector<double>& factors, double scale,
                  std::vector<double>& to) {
  std::ranges::fill(to, 0);
  for (const double factor : factors) {
    for (size_t i = 0; factor != 0 && i < to.size(); ++i) to[i] += scale * factor * rows[i];
    rows += to.size();
  }
}

Tensor transformed_weights(Plan& plan, const Tensor& weights, const Winograd& work,
                           bool prefers_image = false) {
  const FilterReader reader(plan, weights, work.groups, work.tile);
  const WinogradTransform down(work.down);
  const WinogradTransform across(work.across);
  const int64_t planes = down.points() * across.points();
  const int64_t pitch = work.tile.pitch();
  const auto fill = [=](std::byte* bytes) {
    std::vector<double> row(across.taps() * pitch);
    std::vector<double> point(pitch);
    reader.for_each([&](int64_t panel, int64_t channel, const std::vector<float>& taps) {
      int64_t plane = panel * planes;
      for (int64_t y = 0; y < down.points(); ++y) {
        combine_rows(taps.data(), down.filter_row(y), down.scale(y), row);
        for (int64_t x = 0; x < across.points(); ++x, ++plane) {
          combine_rows(row.data(), across.filter_row(x), across.scale(x), point);
          std::ranges::transform(
              point,
              reinterpret_cast<float*>(bytes) + (plane * reader.channels() + channel) * pitch,
              [](double value) { return static_cast<float>(value); });
        }
      }
    });
  };
  const std::string identity = concat("winograd ",
                                      Dims{down.outputs(), across.outputs(), work.down.stride,
                                           work.across.stride, work.groups, work.tile.columns},
                                      " of ", plan.buffers.identity_of(weights));
  return plan.buffers.add_weights(DType::f32, {reader.panels(), planes, reader.channels(), pitch},
                                  {identity, fill, prefers_image});
}

// A line is an image of one row.
Tensor as_image(const Tensor& tensor) { return tensor.rank() == 3 ? tensor.unsqueezed(2) : tensor; }

// The planes go through memory, so that their products are a kernel like any other.
void plan_in_steps(Plan& plan, Winograd work, const Tensor& weights, const WinogradSize& size,
                   const WinogradPatch& patch) {
  const int64_t lanes = plan.machine().lanes(DType::f32);
  work.tile = {1, std::min(lanes, size.filters), lanes};
  work.taps = packed_taps(plan, weights, work);
  // It does not run with more.
  const Size patches = smaller(work.patches(), most_patches(plan.machine(), size, patch));
  const auto add_planes = [&](int64_t width) {
    return plan.buffers.add_temporary(DType::f32, {size.groups, patch.planes, patches, width});
  };
  Contraction product{.name = concat("winograd ", patch.name()),
                      .batch_rank = 2,
                      .left = add_planes(size.channels),
                      .right = {.dims = {size.groups, patch.planes, size.channels, size.filters}},
                      .multiplier = widening_multiplier(DType::f32, DType::f32),
                      .make_panels = [&](TileShape tile, bool prefers_image) {
                        Winograd tiled = work;
                        tiled.tile = tile;
                        const Tensor all = transformed_weights(plan, weights, tiled, prefers_image);
                        return all
                            .reshaped({size.groups, all.dims[0] / size.groups, all.dims[1],
                                       all.dims[2], all.dims[3]})
                            .value()
                            .transposed({0, 2, 1, 3, 4});
                      }};
  product.epilogue.add_result(DType::f32);
  product.epilogue.set_output(add_planes(size.filters));
  plan.add(WinogradInput{work, product.left});
  plan.add(plan_product(plan, product));
  plan.add(WinogradOutput{work, product.epilogue.output()});
}

}  // namespace

bool suits_winograd(const Plan& plan, const Window& window, const Tensor& weights) {
  const int64_t longest = std::ranges::max(window.taps);
  if (window.taps.size() > 2 ||
      longest > (longest == element_count(window.taps) ? kMostTapsOfLine : kMostTapsOfSide))
    return false;
  bool has_overlap = false;
  for (size_t i = 0; i < window.taps.size(); ++i) {
    const int64_t stride = window.strides[i];
    if (window.taps[i] > 1 && (stride > kMostStride || (stride > 1 && window.dilations[i] > 1)))
      return false;
    has_overlap |= window.taps[i] > stride;
  }
  // f16 would lose too much of its weights.
  return has_overlap && !plan.machine().stores_halves && plan.may_approximate() &&
         computed_as(weights.dtype) == DType::f32 && weights.count() != 0 &&
         // Larger ones would overflow in the transform.
         plan.buffers.all_elements(weights, [](double weight) { return std::abs(weight) < 1e30; });
}

void plan_winograd(Plan& plan, const Convolution& convolution, const WinogradSize& size,
                   const WinogradKnobs& modelled) {
  const Dims& pads = convolution.window.pads_before;
  Winograd work{.input = as_image(contiguous_along(plan, convolution.input, 1)),
                .bias = convolution.bias,
                .pads_before = {pads.size() == 2 ? pads[0] : 0, pads.back()},
                .dilations = {size.down.dilation, size.across.dilation},
                .groups = size.groups,
                .epilogue = convolution.epilogue.viewed(as_image),
                .down = modelled.patch.down,
                .across = modelled.patch.across};
  const Tensor weights = as_image(convolution.weights);
  if (!plan.machine().family().has_own_caches)
    return plan_in_steps(plan, std::move(work), weights, size, modelled.patch);

  const WinogradKnobs knobs = tuned(plan, size, modelled);
  work.tile = knobs.tile;
  work.blocks = knobs.blocks;
  work.block_tiles = ceil_div(ceil_div(size.patches(knobs.patch), knobs.tile.rows), knobs.blocks);
  work.filter_parts = knobs.filter_parts;
  work.chunk = knobs.chunk;
  work.taps = packed_taps(plan, weights, work);
  if (!knobs.chunk) work.planes = transformed_weights(plan, weights, work);
  if (!work.patches().is_fixed()) {
    // Threads share the blocks evenly, or else the filters of the only one.
    const int64_t threads = ceil_div(plan.machine().threads, size.groups);
    const Size needed = ceil_div(work.patches(), work.block_tiles * knobs.tile.rows);
    work.blocks = smaller(round_up(needed, threads), larger(2 * needed - 1, 1));
    work.filter_parts = smaller(ceil_div(threads, work.blocks), work.taps.dims[0] / size.groups);
  }
  plan.add(std::move(work));
}

}  // namespace graft::kernelgen
