#include "kernelgen/plan/candidates.hpp"

#include <algorithm>
#include <cmath>

namespace graft::kernelgen {
namespace {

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
  const auto at = [&](int64_t axis) {
    return std::max<int64_t>(shape.output[axis].at_scale(scale), 1);
  };
  return {at(0), at(2), at(3), shape.input[1].number(), shape.output[1].number()};
}

std::vector<ConvolutionCandidate> fixed_candidates(const Machine& machine,
                                                   const ConvolutionShape& shape) {
  const WinogradSize size = size_at(shape, 1);
  std::vector<ConvolutionCandidate> all{
      {std::nullopt, size, std::llround(direct_cycles(machine, size, tap_count(shape).number()))}};
  for (const auto& [height, width] : kWinogradPatches) {
    const WinogradKnobs knobs = choose_winograd(machine, size, height, width);
    all.push_back({knobs, size, std::llround(winograd_cycles(machine, size, knobs))});
  }
  // A tie goes to the smaller patch, which rounds less.
  std::ranges::sort(all, {}, [](const ConvolutionCandidate& one) {
    return std::tuple(one.cycles.number(),
                      one.winograd ? one.winograd->patch_height * one.winograd->patch_width : 0,
                      one.winograd ? one.winograd->patch_height : 0);
  });
  return all;
}

// A candidate whose time is simple enough to be estimated in each run.
struct OpenCandidate {
  ConvolutionCandidate candidate;
  Rate rate;  // For a pixel and a tap, or for a patch.

  Size cycles(const ConvolutionShape& shape) const {
    const Sizes& output = shape.output;
    if (!candidate.winograd)
      return rate.cycles(output[0] * output[2] * output[3]) * tap_count(shape);
    return rate.cycles(output[0] * ceil_div(output[2], candidate.winograd->patch_height) *
                       ceil_div(output[3], candidate.winograd->patch_width));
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

// Its knobs are for enough patches that any tile can do its best.
OpenCandidate open_winograd(const Machine& machine, const ConvolutionShape& shape, int64_t height,
                            int64_t width) {
  constexpr int64_t kAmplePatches = 48;
  WinogradSize size = size_at(shape, kUsualScale);
  size.images = 1;
  size.images = ceil_div(kAmplePatches, size.patches(height, width));
  const WinogradKnobs knobs = choose_winograd(machine, size, height, width);
  return {{knobs, size}, winograd_rate(machine, size, knobs)};
}

// Adds the candidate that gains most over the samples, for as long as that is worth its weights.
std::vector<ConvolutionCandidate> open_candidates(const Machine& machine,
                                                  const ConvolutionShape& shape) {
  const WinogradSize usual = size_at(shape, kUsualScale);
  const ConvolutionCandidate direct{std::nullopt, usual, 0};
  std::vector<OpenCandidate> chosen(1, {direct, direct_rate(machine, usual)});
  std::vector<OpenCandidate> others;
  others.reserve(kWinogradPatches.size());
  for (const auto& [height, width] : kWinogradPatches)
    others.push_back(open_winograd(machine, shape, height, width));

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
  // Each patch has weights of its own, which are up to four times the model's.
  const bool is_large = usual.channels * usual.filters > 256 * 256;
  while (chosen.size() < (is_large ? 2 : 3)) {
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

std::vector<ConvolutionCandidate> candidates(const Machine& machine,
                                             const ConvolutionShape& shape) {
  const bool is_fixed = product(shape.input).is_fixed() && product(shape.output).is_fixed();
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
