#include "kernelgen/plan/candidates.hpp"

#include <algorithm>
#include <cmath>

#include "kernelgen/plan/regions.hpp"

namespace graft::kernelgen {
namespace {

using Patches = std::vector<WinogradPatch>;

// An artifact with open sizes is planned for these values of its symbols, and for these batches.
constexpr std::array<int64_t, 7> kScales{16, 32, 64, 128, 224, 320, 512};
constexpr int64_t kUsualScale = 224;
constexpr int64_t kLargeBatch = 8;

Size tap_count(const ConvolutionShape& shape) {
  Size count = 1;
  for (const Range& range : live_taps(shape.window, shape.input, shape.output))
    count *= range.count;
  return count;
}

WinogradSize size_at(const ConvolutionShape& shape, int64_t scale) {
  const Window& window = shape.window;
  const auto at = [&](size_t axis) {
    return std::max<int64_t>(shape.output[axis].at_scale(scale), 1);
  };
  const auto along = [&](size_t i) -> WinogradSize::Axis {
    return {at(2 + i), window.taps[i], window.strides[i],
            window.taps[i] > 1 ? window.dilations[i] : 1};
  };
  return {at(0),
          window.taps.size() == 2 ? along(0) : WinogradSize::Axis{1, 1, 1, 1},
          along(window.taps.size() - 1),
          shape.groups,
          shape.input[1].number() / shape.groups,
          shape.output[1].number() / shape.groups};
}

double cycles_by_regions(const Machine& machine, WinogradSize size,
                         const std::vector<Region>& regions) {
  constexpr double kBarrierCycles = 3000;
  double cycles = 0;
  for (const auto& [cells, taps] : regions) {
    const bool is_line = cells.size() == 1;
    size.down.extent = is_line ? 1 : cells[0].count.number();
    size.across.extent = cells.back().count.number();
    const int64_t live = ((is_line ? 1 : taps[0].count) * taps.back().count).number();
    cycles += direct_cycles(machine, size, real(live)) + kBarrierCycles;
  }
  return cycles;
}

// Leaves the cheapest first.
void keep_promising(std::vector<ConvolutionCandidate>& all) {
  // A tie goes to the smaller patch, which rounds less.
  std::ranges::sort(all, {}, [](const auto& one) {
    return std::tuple(one.cycles.number(), one.winograd ? one.winograd->patch.planes : 0,
                      one.label());
  });
  // No estimate has been seen to be further out than this. The plain way always gets its chance.
  constexpr double kMostError = 1.5;
  std::erase_if(all, [bar = kMostError * real(all[0].cycles.number())](const auto& one) {
    return (one.winograd || one.has_regions) && real(one.cycles.number()) > bar;
  });
}

std::vector<ConvolutionCandidate> fixed_candidates(const Machine& machine,
                                                   const ConvolutionShape& shape) {
  const WinogradSize size = size_at(shape, 1);
  const double taps = real(tap_count(shape).number());
  std::vector<ConvolutionCandidate> all{
      {std::nullopt, size, std::llround(direct_cycles(machine, size, taps))}};
  const std::vector<Region> regions = regions_of(shape.window, shape.input, shape.output);
  if (shape.suits_regions && regions.size() > 1)
    all.push_back({{}, size, std::llround(cycles_by_regions(machine, size, regions)), true});
  for (const WinogradPatch& patch : shape.suits_winograd ? patches_for(size) : Patches()) {
    for (const bool keeps_taps : {false, true}) {
      if (const auto knobs = choose_winograd(machine, size, patch, keeps_taps))
        all.push_back({knobs, size, std::llround(winograd_cycles(machine, size, *knobs))});
    }
  }
  keep_promising(all);
  return all;
}

Size patches_of(const Sizes& output, const WinogradSize& size, const WinogradPatch& patch) {
  const auto along = [](const Size& extent, const WinogradForm& form, int64_t dilation) {
    return ceil_div(extent, form.outputs * dilation) * dilation;
  };
  return output[0] * along(output.size() == 4 ? output[2] : 1, patch.down, size.down.dilation) *
         along(output.back(), patch.across, size.across.dilation);
}

// An open size gets the patch that suits a usual one, from half as many patches on and for as long
// as their planes fit.
std::vector<ConvolutionCandidate> gpu_candidates(const Machine& machine,
                                                 const ConvolutionShape& shape, bool is_fixed) {
  WinogradSize usual = size_at(shape, kUsualScale);
  usual.images = std::max<int64_t>(shape.output[0].at_scale(1), 1);
  const ConvolutionCandidate direct{std::nullopt, usual,
                                    std::llround(gpu_direct_cycles(machine, usual))};
  std::vector<ConvolutionCandidate> all{direct};
  for (const WinogradPatch& patch : patches_for(usual)) {
    if (usual.patches(patch) <= most_patches(machine, usual, patch))
      all.push_back(
          {WinogradKnobs{patch}, usual, std::llround(gpu_winograd_cycles(machine, usual, patch))});
  }
  keep_promising(all);
  if (is_fixed) return all;
  if (!all[0].winograd) return {direct};
  const WinogradPatch& patch = all[0].winograd->patch;
  const Size patches = patches_of(shape.output, usual, patch);
  all[0].is_possible = 1 - is_less(most_patches(machine, usual, patch), patches);
  all[0].cycles +=
      direct.cycles * larger(is_less(2 * patches, usual.patches(patch)), 1 - all[0].is_possible);
  return {all[0], direct};
}

// A candidate whose time is simple enough to be estimated in each run.
struct OpenCandidate {
  ConvolutionCandidate candidate;
  Rate rate;  // For a pixel and a tap, or for a patch.

  Size cycles(const ConvolutionShape& shape) const {
    const Sizes& output = shape.output;
    const Size height = output.size() == 4 ? output[2] : 1;
    if (!candidate.winograd)
      return rate.cycles(output[0] * height * output.back()) * tap_count(shape);
    return rate.cycles(patches_of(output, candidate.size, candidate.winograd->patch));
  }
};

std::vector<ConvolutionShape> samples_of(const ConvolutionShape& shape) {
  std::vector<ConvolutionShape> samples;
  for (const int64_t scale : kScales) {
    for (const int64_t batch : {int64_t{1}, kLargeBatch}) {
      ConvolutionShape& sample = samples.emplace_back(shape);
      for (Sizes* dims : {&sample.input, &sample.output}) {
        for (int64_t axis = 0; axis < std::ssize(*dims); ++axis)
          (*dims)[axis] = std::max<int64_t>((*dims)[axis].at_scale(axis == 0 ? batch : scale), 1);
      }
    }
  }
  return samples;
}

// Their knobs are for enough patches that any tile can do its best.
std::vector<OpenCandidate> open_winograds(const Machine& machine, const WinogradSize& usual) {
  constexpr int64_t kAmplePatches = 48;
  std::vector<OpenCandidate> all;
  for (const WinogradPatch& patch : patches_for(usual)) {
    WinogradSize size = usual;
    size.images = 1;
    size.images = ceil_div(kAmplePatches, size.patches(patch));
    for (const bool keeps_taps : {false, true}) {
      if (const auto knobs = choose_winograd(machine, size, patch, keeps_taps))
        all.push_back({{knobs, size}, winograd_rate(machine, size, *knobs)});
    }
  }
  return all;
}

// Adds the candidate that gains most over the samples, for as long as that is worth its weights.
std::vector<ConvolutionCandidate> open_candidates(const Machine& machine,
                                                  const ConvolutionShape& shape) {
  const WinogradSize usual = size_at(shape, kUsualScale);
  const ConvolutionCandidate direct{std::nullopt, usual, 0};
  std::vector<OpenCandidate> chosen(1, {direct, direct_rate(machine, usual)});
  const std::vector<OpenCandidate> others =
      shape.suits_winograd ? open_winograds(machine, usual) : std::vector<OpenCandidate>();

  const std::vector<ConvolutionShape> samples = samples_of(shape);
  const auto mean_gain = [&](const OpenCandidate& other) {
    double sum = 0;
    for (const ConvolutionShape& sample : samples) {
      const auto cycles = [&](const OpenCandidate& one) {
        return real(one.cycles(sample).number());
      };
      sum += std::max(0.0, std::log(cycles(std::ranges::min(chosen, {}, cycles)) / cycles(other)));
    }
    return sum / real(std::ssize(samples));
  };
  constexpr double kLeastGain = 0.03;
  // Each patch has weights of its own, which as planes are up to five times the model's.
  const bool is_large =
      usual.taps() * usual.groups * usual.channels * usual.filters > 9 * 256 * 256;
  while (!others.empty() && chosen.size() < (is_large ? 2 : 3)) {
    const OpenCandidate& best = *std::ranges::max_element(others, {}, mean_gain);
    if (mean_gain(best) < kLeastGain) break;
    chosen.push_back(best);
  }

  std::vector<ConvolutionCandidate> all;
  for (const OpenCandidate& one : chosen)
    all.emplace_back(one.candidate).cycles = one.cycles(shape);
  return all;
}

}  // namespace

std::string ConvolutionCandidate::label() const {
  if (!winograd) return has_regions ? "regions" : "direct";
  return concat("winograd-", winograd->patch.name(), winograd->chunk ? "-from-taps" : "");
}

std::vector<ConvolutionCandidate> candidates(const Machine& machine,
                                             const ConvolutionShape& shape) {
  const bool is_fixed = product(shape.input).is_fixed() && product(shape.output).is_fixed();
  if (!machine.family().has_own_caches) return gpu_candidates(machine, shape, is_fixed);
  return is_fixed ? fixed_candidates(machine, shape) : open_candidates(machine, shape);
}

Size is_cheapest(const std::vector<ConvolutionCandidate>& all, size_t index) {
  Size wins = 1;
  for (size_t other = 0; other < all.size(); ++other) {
    // A tie goes to the earlier one.
    if (other != index)
      wins = smaller(wins, is_less(all[index].cycles, all[other].cycles + (index < other ? 1 : 0)));
  }
  return wins;
}

}  // namespace graft::kernelgen
